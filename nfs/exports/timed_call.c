#include "nfs/exports/timed_call.h"

#include "rpc/sched/thread.h"

void timed_call_put(struct timed_call *call)
{
	if (--call->refs == 0)
		call->release(call);
}

static void *run_call(void *arg)
{
	struct timed_call *call = arg;

	call->run(call);
	mutex_lock(&call->mutex);
	call->done = true;
	pthread_cond_signal(&call->ended);
	mutex_unlock(&call->mutex);
	timed_call_put(call);
	return NULL;
}

int timed_call_run(struct timed_call *call, int64_t timeout_ms)
{
	int64_t deadline = clock_ms() + timeout_ms;
	bool done;

	call->refs = 2;
	call->done = false;
	mutex_init(&call->mutex, RANK_LEAF);
	pthread_cond_init(&call->ended, NULL);
	if (thread_spawn(run_call, call)) {
		call->refs = 1;
		return -EAGAIN;
	}
	mutex_lock(&call->mutex);
	while (!call->done && mutex_wait_until(&call->mutex, &call->ended, deadline))
		continue;
	done = call->done;
	mutex_unlock(&call->mutex);
	return done ? 0 : -ETIMEDOUT;
}
