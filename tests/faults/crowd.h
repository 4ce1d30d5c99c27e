/* Many NFSv4.1 clients that act at once. A crowd lasts until the test ends. */
#pragma once

#include "tests/faults/rig.h"

struct crowd {
	size_t count; /* a test may lower it, to leave the others out */
	struct member {
		struct session session;
		struct v4_file file;
		struct call *call;
	} * members;
};

/* They have no state yet. Up to 500 have a connection and an address each; more share those. */
struct crowd crowd_log_in(size_t count);

/* Each sends an OPEN of @file for reading. None waits for its reply. */
void crowd_send_opens(struct crowd *crowd, const struct fh *file);
void crowd_await_opens(struct crowd *crowd);

/* After a restart, each logs in again, reclaims its open, and says that it has finished. */
void crowd_reclaim(struct crowd *crowd);

void crowd_close(struct crowd *crowd);

/* Each destroys its session, and then all destroy their client ids together. */
void crowd_send_logouts(struct crowd *crowd);
void crowd_await_logouts(struct crowd *crowd);
