/*
 * The snapshot: what a server hands to its successor, so that clients notice no restart.
 *
 * It is a series of sections. Each has a name, a version, a body in XDR and any descriptors, and is
 * saved and restored by a file beside the module that owns the state. daemon/upgrade/sections.c
 * lists them, in the order in which they are restored.
 *
 * Both processes are frozen meanwhile (rpc/sched/freeze.h): no call is under way, and no loop,
 * timer or pooled thread runs. Other threads do, so take the usual mutexes.
 *
 * A section's layout is a promise. To change it, raise its version and go on reading the old ones.
 */
#pragma once

#include "rpc/util/addr.h"
#include "rpc/util/table.h"
#include "rpc/util/xdr.h"

struct snapshot_out {
	struct xdr_out xdr;
	const char *obstacle; /* for the administrator, if save() fails: "a copy is running" */

	/* Private. */
	int *fds;
	size_t fd_count;
	struct table objects;
};

struct snapshot_in {
	struct xdr_in xdr; /* the section's body, which lasts until restore() returns */
	uint32_t version;  /* of the section, as it was saved */

	/* Private. */
	int64_t age_ms;
	int *fds;
	size_t fd_count;
	void **objects;
	size_t object_count;
};

struct snapshot_section {
	const char *name;
	uint32_t version;
	bool optional; /* A release that cannot read it may go on without it. */

	/*
	 * Returns 0 or a negative errno; after -EBUSY, it is tried again a little later. The server
	 * may have to go on serving, so this gives nothing up. A section that writes nothing is
	 * left out, and is then not restored.
	 */
	int (*save)(struct snapshot_out *out);

	/*
	 * Runs on the main thread, once the modules have started and the exports are published, and
	 * reads the whole body. The predecessor may yet go on serving, so this changes nothing
	 * outside the process. Timers, tasks and background work that it orders wait until it has
	 * taken over. After a failure the process ends, so nothing needs to be undone.
	 */
	int (*restore)(struct snapshot_in *in);

	/* Optional. Runs once the successor has taken over, before its first call. */
	void (*resume)(void);
};

/* @fd may be -1. It stays the caller's, and both processes then share its open file description. */
void snapshot_put_fd(struct snapshot_out *out, int fd);

/* Gives the descriptor, under a new number, or -1. */
int snapshot_get_fd(struct snapshot_in *in);

/* A time on clock_ms(), or 0. It comes back later by the length of the pause. */
void snapshot_put_time(struct snapshot_out *out, int64_t ms);
int64_t snapshot_get_time(struct snapshot_in *in);

/* @addr may be AF_UNSPEC. */
void snapshot_put_addr(struct snapshot_out *out, const union net_addr *addr);
union net_addr snapshot_get_addr(struct snapshot_in *in);

/* For a restore() whose feature is now switched off: passes over the body, and returns 0. */
static inline int snapshot_skip(struct snapshot_in *in)
{
	in->xdr.pos = in->xdr.end;
	return 0;
}

/* Copies a string that was written by xdr_put_string(). One that does not fit is a failure. */
void snapshot_get_string(struct snapshot_in *in, char *text, size_t size);

/*
 * Objects that later sections refer to, such as nodes and connections. The section that owns one
 * calls snapshot_put_definition(), and at the same place in its restore() snapshot_define(), with
 * NULL if it has dropped the object. A reference to an object that was never defined gives NULL.
 */
void snapshot_put_definition(struct snapshot_out *out, const void *object);
void snapshot_define(struct snapshot_in *in, void *object);
void snapshot_put_reference(struct snapshot_out *out, const void *object);
void *snapshot_get_reference(struct snapshot_in *in);

/* Whether snapshot_put_definition() has been called for @object. */
bool snapshot_has_defined(const struct snapshot_out *out, const void *object);

/* Frees what the calls above have gathered. The descriptors that nobody took are closed. */
void snapshot_out_fini(struct snapshot_out *out);
void snapshot_in_fini(struct snapshot_in *in);
