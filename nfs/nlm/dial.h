/* A libtirpc connection to a program on a client. All of these block. */
#pragma once

#include "nfs/nlm/callout.h"

struct dialed {
	struct __rpc_client *client; /* or NULL */
	int fd;
};

/* Main thread, before any other uses libtirpc. */
void dial_start(void);

/* Leaves @dialed open if it still works, or else opens it. False if that fails. */
bool dial(struct dialed *dialed, const struct callout_target *target);

/* Hangs up after a failure. */
enum callout_outcome dial_call(struct dialed *dialed, struct callout *callout);
void dial_hang_up(struct dialed *dialed);
