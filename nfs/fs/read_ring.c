#include "nfs/fs/read_ring.h"

#include <liburing.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "nfs/fs/private.h"
#include "rpc/util/log.h"
#include "rpc/util/settings.h"

enum {
	READS_PER_THREAD = 4, /* An export has this many for each thread that max_blocked allows. */
	RING_ENTRIES = 1024,
	MAX_READS = RING_ENTRIES - 2, /* The others are for waking the thread, and its time-out. */
	IDLE_MS = 200,

	/* A request that waits longer takes a thread, and so meets the export's I/O limiter. */
	PATIENCE_MS = 2000,
};

struct ring_read {
	STAILQ_ENTRY(ring_read) link;
	struct fs_node *node;
	int fd;
	uint64_t offset;
	void *buffer;
	size_t len;
	int *result; /* NULL if the request may have stopped waiting */
	struct waitq done;
};

struct ring_thread {
	struct fs_export *exp;
	struct io_uring uring;
	int wake_fd;
	uint8_t discarded[READ_RING_MAX_DISCARDED];
};

static struct wait_reason for_disk = { .name = "disk_read" };
static bool is_available;

void fs_use_io_uring(void)
{
	struct io_uring_probe *probe = io_uring_get_probe();

	is_available = probe && io_uring_opcode_supported(probe, IORING_OP_READ);
	io_uring_free_probe(probe);
}

bool fs_uses_io_uring(void)
{
	return is_available;
}

void read_ring_init(struct read_ring *ring)
{
	*ring = (struct read_ring){ .mutex = MUTEX_INIT(RANK_EXPORT),
				    .pending = STAILQ_HEAD_INITIALIZER(ring->pending),
				    .wake_fd = -1 };
}

int read_ring_submit(struct fs_node *node, int fd, uint64_t offset, void *buffer, size_t len,
		     struct waiter *waiter, struct fs_read *read)
{
	struct read_ring *ring = &node->info.exp->read_ring;
	struct ring_read *job = is_available && waiter ? malloc(sizeof(*job)) : NULL;
	int err = -EBUSY;

	if (!job)
		return -EOPNOTSUPP;
	*job = (struct ring_read){ .node = node,
				   .fd = fd,
				   .offset = offset,
				   .buffer = buffer,
				   .len = len,
				   .result = buffer ? &read->result : NULL };
	waitq_init(&job->done, &for_disk);
	mutex_lock(&ring->mutex);
	if (ring->reads < MIN(READS_PER_THREAD * rpc_settings.max_blocked, MAX_READS)) {
		read->needs_start = STAILQ_EMPTY(&ring->pending);
		read->has_waited = true;
		ring->reads++;
		fs_node_get(node);
		STAILQ_INSERT_TAIL(&ring->pending, job, link);
		err = waitq_park(&job->done, waiter, buffer ? WAIT_FOREVER : PATIENCE_MS);
	}
	mutex_unlock(&ring->mutex);
	if (err != -EPARKED)
		free(job);
	return err;
}

static void finish(struct ring_read *job, int result)
{
	if (job->result)
		*job->result = result;
	waitq_wake_all(&job->done, 0);
	fs_node_put(job->node);
	free(job);
}

static void fail_pending_locked(struct read_ring *ring, int err)
{
	for (struct ring_read *job; (job = STAILQ_FIRST(&ring->pending)); ring->reads--) {
		STAILQ_REMOVE_HEAD(&ring->pending, link);
		finish(job, err);
	}
}

static void await_wake_up(struct ring_thread *thread)
{
	struct io_uring_sqe *sqe = io_uring_get_sqe(&thread->uring);

	io_uring_prep_poll_add(sqe, thread->wake_fd, POLLIN);
	io_uring_sqe_set_data(sqe, NULL);
}

/* Takes the pending reads, once @finished are off the count. False if the thread is to end. */
static bool prepare_pending(struct ring_thread *thread, unsigned int finished, bool was_idle)
{
	struct read_ring *ring = &thread->exp->read_ring;
	struct ring_read_list taken = STAILQ_HEAD_INITIALIZER(taken);
	struct ring_read *job;
	bool goes_on;

	mutex_lock(&ring->mutex);
	ring->reads -= finished;
	STAILQ_CONCAT(&taken, &ring->pending);
	goes_on = ring->reads > 0 || !was_idle;
	if (!goes_on)
		ring->wake_fd = -1;
	mutex_unlock(&ring->mutex);

	STAILQ_FOREACH(job, &taken, link) {
		struct io_uring_sqe *sqe = io_uring_get_sqe(&thread->uring);

		io_uring_prep_read(sqe, job->fd, job->buffer ?: thread->discarded,
				   (unsigned int)job->len, job->offset);
		io_uring_sqe_set_data(sqe, job);
	}
	return goes_on;
}

/* Returns the number of reads that have finished. */
static unsigned int reap(struct ring_thread *thread)
{
	unsigned int finished = 0;

	for (struct io_uring_cqe *cqe; io_uring_peek_cqe(&thread->uring, &cqe) == 0;) {
		struct ring_read *job = io_uring_cqe_get_data(cqe);
		int result = cqe->res;
		eventfd_t count;

		io_uring_cqe_seen(&thread->uring, cqe);
		if (job) {
			finish(job, result);
			finished++;
		} else {
			eventfd_read(thread->wake_fd, &count);
			await_wake_up(thread);
		}
	}
	return finished;
}

static void serve(struct ring_thread *thread)
{
	struct __kernel_timespec idle = { .tv_nsec = IDLE_MS * 1000000L };
	struct io_uring_cqe *first;
	bool was_idle = false;

	await_wake_up(thread);
	while (prepare_pending(thread, reap(thread), was_idle))
		was_idle = io_uring_submit_and_wait_timeout(&thread->uring, &first, 1, &idle,
							    NULL) == -ETIME;
	io_uring_queue_exit(&thread->uring);
}

static void *ring_main(void *arg)
{
	struct ring_thread *thread = arg;
	struct read_ring *ring = &thread->exp->read_ring;
	int err = io_uring_queue_init(RING_ENTRIES, &thread->uring, 0);

	if (!err) {
		serve(thread);
	} else {
		log_limited(LOG_WARNING, "cannot make an io_uring: %s", strerror(-err));
		mutex_lock(&ring->mutex);
		fail_pending_locked(ring, err);
		ring->wake_fd = -1;
		mutex_unlock(&ring->mutex);
	}
	close(thread->wake_fd);
	fs_export_put(thread->exp);
	free(thread);
	return NULL;
}

static int start_thread_locked(struct fs_export *exp)
{
	struct ring_thread *thread = malloc(sizeof(*thread));
	int wake_fd = thread ? eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) : -1;

	if (wake_fd >= 0) {
		thread->exp = fs_export_get(exp);
		thread->wake_fd = wake_fd;
		if (thread_spawn(ring_main, thread) == 0) {
			exp->read_ring.wake_fd = wake_fd;
			return 0;
		}
		exp->refs--; /* The caller's node holds another. */
		close(wake_fd);
	}
	free(thread);
	return -EAGAIN;
}

void fs_start_reads(struct fs_node *node)
{
	struct fs_export *exp = node->info.exp;
	struct read_ring *ring = &exp->read_ring;

	mutex_lock(&ring->mutex);
	if (!STAILQ_EMPTY(&ring->pending) && ring->wake_fd >= 0)
		eventfd_write(ring->wake_fd, 1);
	else if (!STAILQ_EMPTY(&ring->pending) && start_thread_locked(exp))
		fail_pending_locked(ring, -EAGAIN);
	mutex_unlock(&ring->mutex);
	fs_node_put(node);
}
