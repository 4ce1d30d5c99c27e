/*
 * Handing the service from one process to the next, with no grace period.
 *
 *   predecessor                            successor
 *   starts the installed program
 *   sends the startup sections       ->    reads its settings and exports, and starts
 *                                    <-    STARTED
 *   sends the advance sections       ->    restores them, freezes, and takes the listeners
 *                                    <-    PREPARED
 *   freezes, and sends the state     ->    restores it
 *                                    <-    RESTORED
 *   COMMIT                           ->    thaws, and serves
 *   closes its RDMA listeners
 *   PORTS_FREE                       ->    opens its own
 *                                    <-    SERVING
 *   leaves, and its RDMA clients reconnect
 *
 * COMMIT is the one point of decision. Until it is sent, the predecessor can kill the successor and
 * go on, and a successor that is left alone ends. After it the predecessor never serves again. So
 * whichever is killed, at most one serves, and the client records on disk allow a usual recovery.
 *
 * Under systemd a restart does the same, but the snapshots wait in its descriptor store.
 */
#pragma once

#include "rpc/util/report.h"

/* Set for a successor, which finds the two descriptors below, and a file as its standard error. */
#define SUCCESSOR_VARIABLE "RNFSD_SUCCESSOR"
#define SUPERVISED	   "systemd" /* its value, if handover_is_supervised() */

enum {
	HANDOVER_CHANNEL_FD = 3,
	HANDOVER_LOG_FD = 4, /* its standard error, once it has taken over */
};

/* Each is a message of one byte. */
enum handover_step {
	HANDOVER_STARTED = 's',
	HANDOVER_PREPARED = 'p',
	HANDOVER_RESTORED = 'r',
	HANDOVER_COMMIT = 'c',
	HANDOVER_PORTS_FREE = 'f',
	HANDOVER_SERVING = 'v',
};

/* handover.c. These two return 0, -EPIPE if the other process has gone, or -ETIMEDOUT. */
int handover_tell(int channel, enum handover_step step);
int handover_await(int channel, enum handover_step step);

/*
 * Freezes the server, and sends its state. After a failure, which is reported, it is serving.
 * *@frozen_at is when it stopped starting calls, on clock_ns().
 */
int handover_send_state(int socket, int64_t *frozen_at, const struct reporter *reporter);

/* Notes how this process was started, for its successors. Call it before anything else. */
void handover_init(char **argv);
const char *handover_program(void);
char **handover_arguments(void);

/* This process's environment and one more "NAME=VALUE", in an array to free. */
char **handover_environment(const char *addition);

/* Whether systemd started the service, and so has a descriptor store for it. */
bool handover_is_supervised(void);
