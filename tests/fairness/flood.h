/* A host that keeps many calls of one kind in flight, from a thread of its own. */
#pragma once

#include <pthread.h>

#include "tests/harness/harness.h"

enum {
	FLOOD_MAX_CONNECTIONS = 16
};

struct flood_connection {
	struct client *client;
	struct fh target;
	int local_fd; /* of the target */
	uint64_t sent;
};

struct flood_kind {
	const char *name;
	unsigned int depth; /* calls in flight on a connection, as a rule */

	/* A path in the export. If it ends in a slash, each connection has a directory below it. */
	const char *target;
	void (*encode)(struct call *call, const struct flood_connection *conn);
};

struct flood {
	_Atomic uint64_t answers;
	unsigned int depth;

	/* Private. */
	const struct flood_kind *kind;
	unsigned int count;
	struct flood_connection connections[FLOOD_MAX_CONNECTIONS];
	atomic_bool stop;
	pthread_t thread;
};

extern const struct flood_kind getattr_flood, listing_flood, large_read_flood, cold_read_flood,
	stable_write_flood, create_flood;

/* Makes the floods' files in the working directory, which must be the export. */
void flood_make_files(void);

/* Keeps @depth calls in flight on each connection. Needs `root`. A call that fails ends the
 * program. */
void flood_start(struct flood *flood, const struct flood_kind *kind, enum host host,
		 unsigned int connections, unsigned int depth);
void flood_stop(struct flood *flood);
