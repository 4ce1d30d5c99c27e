/*
 * A blocking call that its caller waits for only so long. A call into a hung file system or name
 * service cannot be cancelled, so it runs on a thread of its own, which may outlive the wait.
 */
#pragma once

#include "rpc/util/mutex.h"

/* Embed it in an allocated object that holds the call's arguments and results. */
struct timed_call {
	void (*run)(struct timed_call *call);
	void (*release)(struct timed_call *call); /* once the thread and the caller are both done */

	/* Private. */
	atomic_uint refs;
	struct mutex mutex;
	pthread_cond_t ended;
	bool done;
};

/*
 * Returns 0 if @call has ended within @timeout_ms, -ETIMEDOUT if it is still running, and -EAGAIN
 * if no thread could be started. The thread has the caller's credentials.
 */
int timed_call_run(struct timed_call *call, int64_t timeout_ms);

/* Must follow timed_call_run(), whatever that returned. */
void timed_call_put(struct timed_call *call);
