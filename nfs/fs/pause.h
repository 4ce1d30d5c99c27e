/*
 * Letting go of a disk for a while, and keeping the nodes that clients' state has pinned.
 *
 * The descriptors of those nodes are made to refer to a placeholder, and later to the same files
 * again, which are found by their handles. Their numbers never change, so background work that
 * meets one meanwhile gets an error, and never another file. The device number may change.
 *
 * One thread at a time may use a pause. The calls block unless they say otherwise.
 */
#pragma once

#include "nfs/fs/fs.h"

struct fs_pause;

/* These three never block, and any thread may call them. */
bool fs_any_paused(void);
bool fs_path_is_paused(const char *path);
const char *fs_pause_path(const struct fs_pause *pause);

/* Calls @visit, under a mutex, for each pause. */
void fs_pause_each(void (*visit)(void *context, struct fs_pause *pause), void *context);

/* The pause that @exp is part of, or NULL. */
struct fs_pause *fs_export_pause(const struct fs_export *exp);

/* Whether its pause has got so far that no request may be admitted to @exp. */
bool fs_export_is_shut(const struct fs_export *exp);

/* Begins to pause exports that are not paused yet. It never blocks. NULL if memory is out. */
struct fs_pause *fs_pause_begin(const char *path, struct fs_export *const *exports, size_t count);

/*
 * Recalls the delegations, which only a request can return, and then shuts the exports. This and
 * the next give -ETIMEDOUT at @deadline, which is on clock_ms().
 */
int fs_pause_shut(struct fs_pause *pause, int64_t deadline);

/*
 * Waits until nothing but pins holds a node, and syncs those.
 * -ETXTBSY if a pinned file has no name, since closing it would destroy it.
 */
int fs_pause_drain(struct fs_pause *pause, int64_t deadline);

/* After fs_pause_drain(): closes all that is still open. */
int fs_pause_close(struct fs_pause *pause);

/*
 * Opens it all again, and counts in @lost the files that are gone. -ENODEV if a file system is not
 * back, unless @force gives its files up. After a failure, drain and close again.
 */
int fs_pause_reopen(struct fs_pause *pause, bool force, int64_t deadline, size_t *lost);

/* Whether @node belongs to @pause, and has its descriptors. */
bool fs_pause_has_open(const struct fs_pause *pause, const struct fs_node *node);

/* Gives up the nodes that are still closed: see fs_node_is_withdrawn(). */
void fs_pause_withdraw_closed(struct fs_pause *pause);

/* Lets requests in again, and frees @pause. */
void fs_pause_end(struct fs_pause *pause);
