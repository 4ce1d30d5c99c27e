/*
 * The credentials of the calling thread. Each thread has its own, and keeps the last that it
 * took, so a run of requests from one user costs no system call.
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

/* Main thread, which never changes its own. */
void cred_start(void);

/* Whether this process can act as other users. Needs no cred_start(). */
bool cred_can_switch(void);

/* Whether the server can open a file whatever its mode says. */
bool cred_overrides_modes(void);

/* -EACCES if @cred is one that this server never acts as. */
int cred_check(const struct fs_cred *cred);

/* Becomes @cred, with power over files only if that is root. -EACCES for an id out of reach. */
int cred_assume(const struct fs_cred *cred);

/* Takes up all the server's capabilities, until the next cred_assume(). */
void cred_raise(void);

/* Becomes the server's own user, for its own files. */
int cred_assume_server(void);
