/* An export has a queue only while it has work. One mutex covers all the queues. */
#include "nfs/fs/background.h"

#include "rpc/sched/thread.h"
#include "rpc/util/mutex.h"
#include "rpc/util/table.h"
#include "rpc/util/timer.h"

enum {
	MAX_THREADS = 16, /* for each export */
	NO_THREAD_RETRY_MS = 100,
};

struct work_queue {
	uintptr_t exp;
	struct table_node in_table;
	STAILQ_HEAD(, fs_work) pending;
	unsigned int threads; /* running, or due to be started by a timer */
};

static struct mutex mutex = MUTEX_INIT(RANK_BACKGROUND);
static struct table queues;

/* Takes the work of any export for whose own queue there is no memory. */
static struct work_queue overflow = { .pending = STAILQ_HEAD_INITIALIZER(overflow.pending) };

static struct work_queue *queue_for(uintptr_t exp)
{
	struct work_queue *queue =
		container_or_null(table_find(&queues, TABLE_KEY(exp)), struct work_queue, in_table);

	if (queue)
		return queue;
	queue = malloc(sizeof(*queue));
	if (!queue)
		return &overflow;
	*queue = (struct work_queue){ exp, .pending = STAILQ_HEAD_INITIALIZER(queue->pending) };
	if (table_add(&queues, &queue->in_table, TABLE_KEY(queue->exp)))
		return queue;
	free(queue);
	return &overflow;
}

static void run_queue(void *arg)
{
	struct work_queue *queue = arg;
	struct fs_work *work;

	mutex_lock(&mutex);
	while ((work = STAILQ_FIRST(&queue->pending))) {
		STAILQ_REMOVE_HEAD(&queue->pending, link);
		mutex_unlock(&mutex);
		work->run(work);
		mutex_lock(&mutex);
	}
	if (--queue->threads == 0 && queue != &overflow) {
		table_remove(&queues, &queue->in_table);
		free(queue);
	}
	mutex_unlock(&mutex);
}

static void add_thread(struct work_queue *queue);

static void on_retry_timer(evutil_socket_t fd, short events, void *arg)
{
	struct work_queue *queue = arg;

	mutex_lock(&mutex);
	queue->threads--;
	add_thread(queue);
	mutex_unlock(&mutex);
}

/* With neither a thread nor a timer to be had, the work waits until more is queued. */
static void add_thread(struct work_queue *queue)
{
	if (rpc_run_in_background(run_queue, queue) == 0 ||
	    rpc_timer_once(NO_THREAD_RETRY_MS, on_retry_timer, queue))
		queue->threads++;
}

void fs_run_in_background(const struct fs_export *exp, struct fs_work *work,
			  void (*run)(struct fs_work *work))
{
	struct work_queue *queue;

	work->run = run;
	mutex_lock(&mutex);
	queue = queue_for((uintptr_t)exp);
	STAILQ_INSERT_TAIL(&queue->pending, work, link);
	if (queue->threads < thread_allowance(MAX_THREADS))
		add_thread(queue);
	mutex_unlock(&mutex);
}
