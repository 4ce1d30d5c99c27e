#include "nfs/audit/log.h"

#include <event2/buffer.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "rpc/sched/thread.h"
#include "rpc/util/log.h"

enum {
	MAX_BACKLOG = 4 * MiB,
	BATCH_MS = 20, /* between writes */
	SYNC_MS = 1000,
	RETRY_MS = 250,
	ROOM_TIMEOUT_MS = 2000,
	STOP_TIMEOUT_MS = 3000,
	HAND_OVER_TIMEOUT_MS = 100,
};

/* The writer's own. */
struct output {
	char path[PATH_MAX];
	int fd;
	struct stat identity;
	struct slice batch; /* what is left of taken, from the start of a line */
	size_t written;	    /* of the batch's first line, to this file */
	struct evbuffer *taken;
	int64_t sync_due; /* 0 if all that is written is stable */
	bool failing;
};

struct feed audit_feed = FEED_INIT;

static struct wait_reason for_the_log = { .name = "audit_log" };
static struct waitq room_waiters = WAITQ_INIT(room_waiters, &for_the_log);

static struct mutex mutex = MUTEX_INIT(RANK_SERVICE);
static pthread_cond_t work = PTHREAD_COND_INITIALIZER, progress = PTHREAD_COND_INITIALIZER;
static struct evbuffer *pending; /* NULL until the log is first used */
static char wanted_path[PATH_MAX];
static bool idle, flushing, stopping, stopped;
static uint64_t lost_and_told;
static int64_t stuck_at; /* when a log that has no room will count as stuck, or 0 */

static atomic_size_t backlog; /* pending, and taken but not written; it changes under the mutex */
static _Atomic uint64_t lines, lost;

/* Without O_NONBLOCK, a FIFO with no reader would hang the open. */
static int open_log(const char *path)
{
	int fd =
		open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0600);

	return fd < 0 ? -errno : fd;
}

int audit_log_check(const char *path)
{
	int fd = open_log(path);

	return fd < 0 ? fd : close(fd);
}

/* Under the mutex. */
static void queue(struct audit_line *line)
{
	struct slice bytes = audit_line_end(line);

	if (bytes.len > 0 && pending && evbuffer_add(pending, bytes.data, bytes.len) == 0) {
		backlog += bytes.len;
		lines++;
		if (feed_is_followed(&audit_feed))
			feed_publish(&audit_feed, bytes);
	} else {
		lost++;
	}
	audit_line_free(line);
	if (idle)
		pthread_cond_signal(&work);
}

/* Under the mutex. */
static void queue_own(const char *event, const char *key, uint64_t value)
{
	struct audit_line line;

	audit_line_begin(&line, event);
	audit_line_number(&line, key, value);
	queue(&line);
}

/* Under the mutex. */
static void tell_of_losses(void)
{
	uint64_t untold = lost - lost_and_told;

	lost_and_told += untold;
	if (untold > 0)
		queue_own("lost", "count", untold);
}

void audit_log_add(struct audit_line *line)
{
	mutex_lock(&mutex);
	queue(line);
	mutex_unlock(&mutex);
}

void audit_log_note_lost(void)
{
	lost++;
}

bool audit_log_has_room(void)
{
	bool room = backlog < MAX_BACKLOG;

	if (!room)
		audit_log_note_lost();
	return room;
}

/* A parked request keeps one of its client's slots, so once the log is stuck none is parked. */
int audit_log_await_room(struct waiter *waiter)
{
	int err = 0;

	if (!waiter || backlog < MAX_BACKLOG)
		return 0;
	mutex_lock(&mutex);
	if (backlog >= MAX_BACKLOG) {
		stuck_at = stuck_at ?: clock_ms() + ROOM_TIMEOUT_MS;
		err = clock_ms() < stuck_at ? waitq_park(&room_waiters, waiter, ROOM_TIMEOUT_MS)
					    : -EAGAIN;
	}
	mutex_unlock(&mutex);
	if (err == -EAGAIN)
		log_limited(LOG_WARNING, "the audit log is far behind; audited calls must wait");
	return err;
}

static int sync_output(struct output *out)
{
	out->sync_due = 0;
	if (out->fd < 0 || fdatasync(out->fd) == 0 || errno == EINVAL)
		return 0;
	log_error("cannot sync the audit log %s: %m; its latest lines may be lost", out->path);
	return -errno;
}

/* A crash or a full disk may have left half a line, which must not spoil the next. */
static bool ends_in_mid_line(const struct output *out)
{
	int fd = S_ISREG(out->identity.st_mode) ? open(out->path, O_RDONLY | O_CLOEXEC) : -1;
	char last = '\n';

	if (fd < 0)
		return false;
	if (pread(fd, &last, 1, out->identity.st_size - 1) != 1)
		last = '\n';
	close(fd);
	return last != '\n';
}

/* Opens the path again if it has come to name another file, or none. So rotation needs no signal.
 */
static int follow_path(struct output *out)
{
	struct stat now;
	int fd;

	if (out->fd >= 0 && stat(out->path, &now) == 0 && now.st_dev == out->identity.st_dev &&
	    now.st_ino == out->identity.st_ino)
		return 0;
	fd = open_log(out->path);
	if (fd < 0)
		return fd;
	if (out->sync_due)
		sync_output(out);
	if (out->fd >= 0)
		close(out->fd);
	out->fd = -1;
	out->written = 0;
	if (fstat(fd, &out->identity) || (ends_in_mid_line(out) && write(fd, "\n", 1) != 1)) {
		int err = -errno;

		close(fd);
		return err;
	}
	out->fd = fd;
	return 0;
}

/* Writes what it can of the batch. Returns how many bytes of whole lines that has finished. */
static size_t write_batch(struct output *out, int *err)
{
	const uint8_t *line_end;
	size_t done;

	*err = follow_path(out);
	while (!*err && out->written < out->batch.len) {
		ssize_t len = write(out->fd, out->batch.data + out->written,
				    out->batch.len - out->written);

		*err = len < 0 ? -errno : 0;
		out->written += (size_t)MAX(len, 0);
		out->sync_due = out->sync_due ?: clock_ms() + SYNC_MS;
	}
	line_end = memrchr(out->batch.data, '\n', out->written);
	done = line_end ? (size_t)(line_end + 1 - out->batch.data) : 0;
	out->batch = slice_make(out->batch.data + done, out->batch.len - done);
	out->written -= done;
	return done;
}

static void note_outcome(struct output *out, int err)
{
	if (err && !out->failing)
		log_error(
			"cannot write the audit log %s: %s; its lines are kept, and audited calls "
			"will wait when those reach %zu MiB",
			out->path, strerror(-err), MAX_BACKLOG / MiB);
	else if (!err && out->failing)
		log_at(LOG_NOTICE, "the audit log %s is being written again", out->path);
	out->failing = err != 0;
}

/* Waits until there is something to write or to sync. Returns false when all is done. */
static bool take_work(struct output *out)
{
	bool more;

	mutex_lock(&mutex);
	idle = backlog == 0 && !stopping;
	if (idle)
		mutex_wait_until(&mutex, &work, out->sync_due ?: clock_ms() + SYNC_MS);
	idle = false;
	if (out->batch.len == 0) {
		tell_of_losses();
		evbuffer_drain(out->taken, SIZE_MAX);
		evbuffer_add_buffer(out->taken, pending);
	}
	memcpy(out->path, wanted_path, sizeof(out->path));
	more = backlog > 0 || !stopping;
	mutex_unlock(&mutex);
	return more;
}

static void write_taken(struct output *out)
{
	size_t done = 0;
	int err = -ENOMEM;

	if (out->batch.len == 0)
		out->batch = slice_make(NULL, evbuffer_get_length(out->taken));
	if (out->batch.len == 0)
		return;
	out->batch.data = out->batch.data ?: evbuffer_pullup(out->taken, -1);
	if (out->batch.data)
		done = write_batch(out, &err);
	/* A pipe that is full has not failed. */
	note_outcome(out, err == -EAGAIN ? 0 : err);

	mutex_lock(&mutex);
	backlog -= done;
	if (backlog < MAX_BACKLOG) {
		stuck_at = 0;
		waitq_wake_all(&room_waiters, 0);
	}
	pthread_cond_broadcast(&progress);
	if (err || !flushing)
		mutex_wait_until(&mutex, &work, clock_ms() + (out->failing ? RETRY_MS : BATCH_MS));
	mutex_unlock(&mutex);
}

static void *writer_thread(void *taken)
{
	static struct output out = { .fd = -1 };

	out.taken = taken;
	while (take_work(&out)) {
		write_taken(&out);
		if (out.sync_due && clock_ms() >= out.sync_due)
			sync_output(&out);
	}
	sync_output(&out);
	mutex_lock(&mutex);
	stopped = true;
	pthread_cond_broadcast(&progress);
	mutex_unlock(&mutex);
	return NULL;
}

/* Under the mutex. */
static int start_writer(void)
{
	struct evbuffer *taken = evbuffer_new(), *first = evbuffer_new();
	int err = taken && first ? thread_spawn(writer_thread, taken) : -ENOMEM;

	if (!err) {
		pending = first;
		queue_own("start", "pid", (uint64_t)getpid());
		return 0;
	}
	if (taken)
		evbuffer_free(taken);
	if (first)
		evbuffer_free(first);
	return err;
}

int audit_log_use(const char *path)
{
	int err;

	mutex_lock(&mutex);
	snprintf(wanted_path, sizeof(wanted_path), "%s", path);
	err = pending ? 0 : start_writer();
	mutex_unlock(&mutex);
	return err;
}

void audit_log_stop(void)
{
	int64_t deadline = clock_ms() + STOP_TIMEOUT_MS;
	size_t unwritten;

	mutex_lock(&mutex);
	if (pending && !stopping) {
		tell_of_losses();
		queue_own("stop", "pid", (uint64_t)getpid());
	}
	stopping = flushing = true;
	pthread_cond_signal(&work);
	while (pending && !stopped && mutex_wait_until(&mutex, &progress, deadline))
		continue;
	unwritten = backlog;
	mutex_unlock(&mutex);
	if (unwritten > 0)
		log_error("the last %zu bytes of the audit log could not be written, and are lost",
			  unwritten);
}

/* Nothing is handed over: this process writes its own lines, before its successor makes any. */
static int save(struct snapshot_out *unused)
{
	int64_t deadline = clock_ms() + HAND_OVER_TIMEOUT_MS;
	bool written;

	mutex_lock(&mutex);
	flushing = true;
	pthread_cond_signal(&work);
	while (backlog > 0 && mutex_wait_until(&mutex, &progress, deadline))
		continue;
	flushing = false;
	written = backlog == 0;
	mutex_unlock(&mutex);
	return written ? 0 : -EBUSY;
}

const struct snapshot_section audit_section = { "audit log", 1, true, .save = save };

void audit_stats_read(struct audit_stats *stats)
{
	*stats = (struct audit_stats){ .lines = lines,
				       .lost_lines = lost,
				       .backlog_bytes = backlog };
}
