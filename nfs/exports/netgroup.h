/* Whether a client is in a netgroup. Private to nfs/exports/. */
#pragma once

#include "rpc/util/base.h"

/*
 * The C library reports a source that is down as it does a netgroup that does not exist. So these
 * say no more than that the group was not found: never by this server, or although it once was.
 */
enum {
	NETGROUP_UNKNOWN = -ENODATA,
	NETGROUP_VANISHED = -ENOLINK,
};

/* From now on, the state directory keeps the names of the groups that have been found. */
void netgroup_start(void);

/*
 * An upcall's resolve(). @key is the group, the client's numeric address and its names, each ending
 * in a NUL. The outcome is one byte for a member, -ENOENT for another host, or one of those above.
 */
ssize_t netgroup_resolve(struct slice key, void **value);
