/* Whether a client is in a netgroup. */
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

/* After a start during an outage, only a record tells a real group from a misspelt one. */
struct netgroup_records {
	bool (*has)(struct slice group);
	void (*add)(struct slice group);
};

/* Keeps the names of the groups that are found in @kept, whose functions may block. At start. */
void netgroup_use_records(const struct netgroup_records *kept);

/*
 * An upcall's resolve(). @key is the group, the client's numeric address and its names, each ending
 * in a NUL. The outcome is one byte for a member, -ENOENT for another host, or one of those above.
 */
ssize_t netgroup_resolve(struct slice key, void **value);
