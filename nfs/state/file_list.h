/*
 * The list, beside a client's record, of the files on which it may have anything but ordinary
 * opens. After a restart it may reclaim such state only there, and only those files are held back.
 *
 * The stored list always covers what the client holds: state is granted only once a stable entry
 * covers it. So that this seldom costs a sync, an entry that is in use covers any number of locks,
 * and a client that goes through many files gets ever wider entries. Every few seconds a sweep
 * replaces the entries that were not used by what is really held. Those have a digest, which tells
 * when all is back from a client that cannot say so.
 *
 * The mutex of the list's owner covers it. No call blocks.
 */
#pragma once

#include "nfs/state/grace.h"
#include "rpc/sched/waitq.h"

struct file_list;

/* Adds all that @owner holds now. It runs under the owner's mutex. */
typedef void list_holdings_fn(void *owner, struct holdings *holdings);

/* An empty list for the client record @record. NULL if memory is out. */
struct file_list *file_list_new(const char *record);

/*
 * At start: reads the list of @record, and awaits its client if that has anything to reclaim. With
 * no list, the client may have locks and shares on every file. NULL if memory is out.
 */
struct file_list *file_list_load(const char *record, const struct grace_identity *identity);

/* Must come before the client is given any state. */
void file_list_set_owner(struct file_list *list, list_holdings_fn *list_holdings, void *owner);

/* Also removes it from the state directory, and stops awaiting its client. Accepts NULL. */
void file_list_free(struct file_list *list);

/* Has the next commit include the list. Call it before each put of the client's record. */
int file_list_stage(struct file_list *list);

/*
 * Returns 0 if a stable entry covers @holding, whose digest is that of the one lock to be granted,
 * or 0. Otherwise it returns as records_put() does. The state must be in the owner's tables by the
 * time that its mutex is released, or else this must be called again when it is.
 */
int file_list_add(struct file_list *list, struct holding holding, struct waiter *waiter);

/* As file_list_add(), but leaves it to the caller to stage the list and to order a commit. */
void file_list_plan(struct file_list *list, struct holding holding);

/* Returns -EPARKED, behind any file_list_add() that is waiting for this file; or else 0. */
int file_list_queue(struct file_list *list, struct holding holding, struct waiter *waiter);

/* Whether file_list_add() would return 0. Accepts NULL. */
bool file_list_has(struct file_list *list, struct holding holding);

/* Once a second. Accepts NULL. @active_at is the latest time at which the owner can have released
 * anything. */
void file_list_sweep(struct file_list *list, int64_t active_at);

/* For a snapshot. The list may be NULL, and its owner is to be set again. */
void file_list_save(struct snapshot_out *out, const struct file_list *list);
int file_list_restore(struct snapshot_in *in, const char *record, struct file_list **list);

/* Reclaiming. The first three accept NULL. */

bool file_list_is_awaited(const struct file_list *list);
bool file_list_allows_reclaim(const struct file_list *list, const struct fs_node *node,
			      unsigned int kinds);

/* After a lock or share has been reclaimed, and is in the owner's tables. */
void file_list_note_reclaim(struct file_list *list);

/* As grace_note_return(). */
void file_list_note_return(struct file_list *list);

/* The client knows that it can reclaim nothing more. */
void file_list_finish(struct file_list *list);

/* At the deadline: drops what has not been reclaimed. Once that is stable, finishes and is true. */
bool file_list_give_up(struct file_list *list);
