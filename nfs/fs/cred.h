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
 * Takes the one capability that open_by_handle_at() needs, until the thread next takes an identity.
 * A run of calls that only open and stat files then changes no credentials. Call it only before a
 * request's operation has taken its identity.
 */
void cred_allow_open_by_handle(void);

/* These two are only for CRED_RAISED_SCOPE(). Neither changes errno. */
bool cred_scope_begin(void);
void cred_scope_end(const bool *was_raised);
