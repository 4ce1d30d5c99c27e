/* See cm_thread.h. The mutex guards the inbox and nothing else. */
#include "xprt/rdma/cm_thread.h"

#include <pthread.h>
#include <semaphore.h>

#include "rpc/util/mutex.h"

static struct {
	struct event_base *base;
	struct event *mail;
	struct mutex mutex;
	struct rpc_task *inbox, **inbox_end;
} cm_thread = { .mutex = MUTEX_INIT(RANK_LEAF), .inbox_end = &cm_thread.inbox };

static void on_mail(evutil_socket_t fd, short what, void *arg)
{
	struct rpc_task *task, *next;

	mutex_lock(&cm_thread.mutex);
	task = cm_thread.inbox;
	cm_thread.inbox = NULL;
	cm_thread.inbox_end = &cm_thread.inbox;
	mutex_unlock(&cm_thread.mutex);

	for (; task; task = next) {
		next = task->next;
		task->run(task);
	}
}

void rdma_cm_thread_post(struct rpc_task *task, void (*run)(struct rpc_task *))
{
	*task = (struct rpc_task){ .run = run };
	mutex_lock(&cm_thread.mutex);
	*cm_thread.inbox_end = task;
	cm_thread.inbox_end = &task->next;
	mutex_unlock(&cm_thread.mutex);
	event_active(cm_thread.mail, 0, 0);
}

struct sync_call {
	struct rpc_task task;
	void (*fn)(void *arg);
	void *arg;
	sem_t done;
};

static void run_sync_call(struct rpc_task *task)
{
	struct sync_call *call = container_of(task, struct sync_call, task);

	call->fn(call->arg);
	sem_post(&call->done);
}

void rdma_cm_thread_call(void (*fn)(void *arg), void *arg)
{
	struct sync_call call = { .fn = fn, .arg = arg };

	if (!cm_thread.base)
		return;
	might_block();
	sem_init(&call.done, 0, 0);
	rdma_cm_thread_post(&call.task, run_sync_call);
	while (sem_wait(&call.done) && errno == EINTR)
		continue;
	sem_destroy(&call.done);
}

static void *run_cm_thread(void *arg)
{
	pthread_setname_np(pthread_self(), "rdma-cm");
	event_base_loop(cm_thread.base, EVLOOP_NO_EXIT_ON_EMPTY);
	return NULL;
}

int rdma_cm_thread_start(void)
{
	pthread_t thread;
	int err = ENOMEM;

	if (cm_thread.base)
		return 0;
	cm_thread.base = event_base_new();
	if (!cm_thread.base)
		return -err;
	cm_thread.mail = event_new(cm_thread.base, -1, 0, on_mail, NULL);
	if (cm_thread.mail) {
		err = pthread_create(&thread, NULL, run_cm_thread, NULL);
		if (!err)
			return -pthread_detach(thread);
		event_free(cm_thread.mail);
	}
	event_base_free(cm_thread.base);
	cm_thread.base = NULL;
	return -err;
}

struct event_base *rdma_cm_thread_base(void)
{
	return cm_thread.base;
}

struct event *rdma_watch(struct event_base *base, int fd, event_callback_fn ready, void *arg)
{
	struct event *event;

	if (evutil_make_socket_nonblocking(fd))
		return NULL;
	event = event_new(base, fd, EV_READ | EV_PERSIST, ready, arg);
	if (event && event_add(event, NULL)) {
		event_free(event);
		return NULL;
	}
	return event;
}
