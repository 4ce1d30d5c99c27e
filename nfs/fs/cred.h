/*
 * The credentials of the calling thread.
 *
 * Each thread has an identity of its own, and keeps the last that it took, so a run of requests
 * from one user costs no system call. Whatever depends on the identity must therefore take one
 * first. The server's full capabilities are held only inside a scope, which ends by itself.
 */
#pragma once

#include <sys/types.h>

#include "rpc/util/base.h"

struct fs_cred {
	uid_t uid;
	gid_t gid;
	const gid_t *groups;
	size_t ngroups;
	gid_t root_group_as; /* what group 0 in the list stands for: 0, unless it is squashed */
};

/* Call it on the main thread, whose own credentials never change. */
void cred_start(void);

/* Whether this process can act as other users. It may be called before cred_start(). */
bool cred_can_switch(void);

/* Whether the server can open a file whatever its mode says. */
bool cred_overrides_modes(void);

/* Whether the server has only one identity, and @cred is some other user. */
bool cred_is_foreign(const struct fs_cred *cred);

bool cred_in_group(const struct fs_cred *cred, gid_t gid);

/* Gives -EACCES if @cred has an id that is no one's. */
int cred_check(const struct fs_cred *cred);

/*
 * Becomes @cred, with power over files only if that is root, even inside a raised scope. Gives
 * -EACCES for a foreign user, or one whom the server's user namespace does not map.
 */
int cred_assume(const struct fs_cred *cred);

/* Becomes the server's own user, for its own files. */
int cred_assume_server(void);

/* In checked builds, aborts unless the kernel sees the thread as @cred, and not raised. */
void cred_assert(const struct fs_cred *cred);

/* Takes up all the server's capabilities, from here to the end of the enclosing block. */
#define CRED_RAISED_SCOPE() \
	const bool was_raised_ __attribute__((cleanup(cred_scope_end), unused)) = cred_scope_begin()

/*
 * Lets the thread open and search files whatever their modes, and by handle, until it next takes an
 * identity. A run of calls that only read then changes no credentials. Never call it in a change.
 */
void cred_override_modes(void);

/* Whether the thread has the capability for open_by_handle_at() now. */
bool cred_may_open_by_handle(void);

/* Whether the thread is @cred already, with no further power. */
bool cred_is_current(const struct fs_cred *cred);

/*
 * Whether @cred is an ordinary user that the server could become, but whose turn on this thread
 * will probably be too short to pay for that. Each call counts towards the turn.
 */
bool cred_is_passing(const struct fs_cred *cred);

/* Whether a file's owner or group may only stand for one that an idmapped mount cannot show. */
bool cred_may_be_unmapped(uid_t uid, gid_t gid);

/* These two are only for CRED_RAISED_SCOPE(). Neither changes errno. */
bool cred_scope_begin(void);
void cred_scope_end(const bool *was_raised);
