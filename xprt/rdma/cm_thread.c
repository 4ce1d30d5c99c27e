/* See cm_thread.h. The lock guards the inbox and nothing else. */
#include "xprt/rdma/cm_thread.h"

#include <pthread.h>
#include <semaphore.h>

static struct {
	struct event_base *base;
	struct event *mail;
	pthread_mutex_t lock;
	struct rpc_task *inbox, **inbox_end;
} manager = { .lock = PTHREAD_MUTEX_INITIALIZER, .inbox_end = &manager.inbox };

static void on_mail(evutil_socket_t fd, short what, void *arg)
{
	struct rpc_task *task, *next;

	pthread_mutex_lock(&manager.lock);
	task = manager.inbox;
	manager.inbox = NULL;
	manager.inbox_end = &manager.inbox;
	pthread_mutex_unlock(&manager.lock);

	for (; task; task = next) {
		next = task->next;
		task->run(task);
	}
}

void rdma_manager_post(struct rpc_task *task, void (*run)(struct rpc_task *))
{
	*task = (struct rpc_task){ .run = run };
	pthread_mutex_lock(&manager.lock);
	*manager.inbox_end = task;
	manager.inbox_end = &task->next;
	pthread_mutex_unlock(&manager.lock);
	event_active(manager.mail, 0, 0);
}

struct errand {
	struct rpc_task task;
	void (*fn)(void *arg);
	void *arg;
	sem_t done;
};

static void run_errand(struct rpc_task *task)
{
	struct errand *errand = container_of(task, struct errand, task);

	errand->fn(errand->arg);
	sem_post(&errand->done);
}

void rdma_manager_call(void (*fn)(void *arg), void *arg)
{
	struct errand errand = { .fn = fn, .arg = arg };

	if (!manager.base)
		return;
	sem_init(&errand.done, 0, 0);
	rdma_manager_post(&errand.task, run_errand);
	while (sem_wait(&errand.done) && errno == EINTR)
		continue;
	sem_destroy(&errand.done);
}

static void *manage(void *arg)
{
	pthread_setname_np(pthread_self(), "rdma-manager");
	event_base_loop(manager.base, EVLOOP_NO_EXIT_ON_EMPTY);
	return NULL;
}

int rdma_manager_start(void)
{
	pthread_t thread;
	int err = ENOMEM;

	if (manager.base)
		return 0;
	manager.base = event_base_new();
	if (!manager.base)
		return -err;
	manager.mail = event_new(manager.base, -1, 0, on_mail, NULL);
	if (manager.mail) {
		err = pthread_create(&thread, NULL, manage, NULL);
		if (!err)
			return -pthread_detach(thread);
		event_free(manager.mail);
	}
	event_base_free(manager.base);
	manager.base = NULL;
	return -err;
}

struct event_base *rdma_manager_base(void)
{
	return manager.base;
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
