/*
 * One thread per mount scans for all the handles that are wanted, while there are any.
 *
 * A wanted file is given up only by a scan that began after it was asked for. One is enough if no
 * directory changed meanwhile. On a mount that never rests, several must agree, so that a file
 * would have to be moved out of the way of each in turn. A scan notes every inode that it meets,
 * so it also shows which of the remembered ones are gone, and those need no scan of their own.
 */
#include <stdlib.h>

#include "nfs/fs/handle/hints.h"
#include "nfs/fs/private.h"
#include "rpc/sched/thread.h"
#include "rpc/util/xdr.h"

#define MS INT64_C(1000000)

enum {
	MAX_WANTS = 16384,
	QUEUES = 256,

	/* Linux's NFSv3 client sleeps five seconds after a DELAY, so a request waits this long. */
	PATIENCE_MS = 1000,

	/* A file is given up after MOST_SCANS disturbed scans, or FEWEST_SCANS slow ones. */
	MOST_SCANS = 24,
	FEWEST_SCANS = 3,
	SLOW_SCANS_MS = 500,

	/* Beyond a burst, scans get half of the time, and rest for the other half. */
	BURST_MS = 1000,
	REST_STEP_MS = 20,
	LONGEST_REST_MS = 5000,

	/* A handle that was not found stays stale until a delayed client is back, or briefly. */
	VERDICT_AFTER_DELAY_MS = 60000,
	VERDICT_MS = 1000,

	/* A scan also speaks for the other files that it missed, for this many times its length. */
	TRUST_PER_SCAN = 30,
	LONGEST_TRUST_MS = 60000,
};

struct want {
	struct table_node node;
	uint64_t key;
	struct fs_handle handle;
	int64_t deadline;     /* Requests are parked until this, on clock_ms(), and then delayed. */
	bool delayed;	      /* A client has been told to try again. */
	uint64_t epoch;	      /* Only scans of a later epoch can give the file up. */
	uint64_t first_epoch; /* The epoch of the first scan that did not find it. */
	unsigned int scans;
	int64_t scanned_ns;
};

static _Atomic uint64_t scan_count;

/* Handles share these queues, which outlast every mount. */
static struct wait_reason wait_for_scan = { .name = "file_search" };
static struct waitq queues[QUEUES];

void reconnect_count_scan(void)
{
	scan_count++;
}

uint64_t reconnect_scan_count(void)
{
	return scan_count;
}

/* A wake-up carries this, so that a request can tell whether it was meant for its own handle. */
static int token_of(struct slice handle)
{
	return (int)(load_be32(handle.data + handle.len - sizeof(uint32_t)) >> 2) + 1;
}

static struct waitq *queue_of(struct slice handle)
{
	return &queues[token_of(handle) % QUEUES];
}

static void init_queues(void)
{
	for (size_t i = 0; i < QUEUES; i++)
		waitq_init(&queues[i], &wait_for_scan);
}

static void answer_locked(struct reconnect *search, struct want *want)
{
	struct slice handle = fs_handle_bytes(&want->handle);

	table_remove(&search->wants, &want->node);
	waitq_wake_all(queue_of(handle), token_of(handle));
	free(want);
}

static struct want *find_locked(struct reconnect *search, uint64_t key, struct slice handle)
{
	INODE_KEY_FOREACH(node, &search->wants, key) {
		struct want *want = container_of(node, struct want, node);

		if (slice_equal(fs_handle_bytes(&want->handle), handle))
			return want;
	}
	return NULL;
}

bool reconnect_wants(struct fs_mount *mnt, uint64_t ino)
{
	uint64_t key = inode_key(mnt->fs_id, ino);
	bool wanted;

	mutex_lock(&mnt->reconnect.mutex);
	wanted = inode_key_first(&mnt->reconnect.wants, key) != NULL;
	mutex_unlock(&mnt->reconnect.mutex);
	return wanted;
}

void reconnect_missed(struct fs_mount *mnt, uint64_t ino)
{
	uint64_t key = inode_key(mnt->fs_id, ino);

	mutex_lock(&mnt->reconnect.mutex);
	INODE_KEY_FOREACH(node, &mnt->reconnect.wants, key)
		container_of(node, struct want, node)->scans = 0;
	mutex_unlock(&mnt->reconnect.mutex);
}

static bool wanted_as(struct fs_mount *mnt, uint64_t key, const struct identity *identity,
		      struct fs_handle *handle)
{
	bool wanted = false;

	mutex_lock(&mnt->reconnect.mutex);
	INODE_KEY_FOREACH(node, &mnt->reconnect.wants, key) {
		*handle = container_of(node, struct want, node)->handle;
		wanted = identity_matches(mnt, identity, fs_handle_bytes(handle));
		if (wanted)
			break;
	}
	mutex_unlock(&mnt->reconnect.mutex);
	return wanted;
}

/* The node is cached at once, so that the file cannot get away again before it is collected. */
int reconnect_offer(struct fs_mount *mnt, int fd, uint64_t ino)
{
	uint64_t key = inode_key(mnt->fs_id, ino);
	struct reconnect *search = &mnt->reconnect;
	struct identity identity;
	struct fs_handle handle;
	int err = identity_of(mnt, fd, "", &identity);

	while (!err && wanted_as(mnt, key, &identity, &handle)) {
		int copy = errno_unless(fcntl(fd, F_DUPFD_CLOEXEC, 0));
		struct fs_node *node;

		err = copy < 0 ? copy
			       : node_from_handle(mnt, copy, fs_handle_bytes(&handle), &node);
		if (err)
			break;
		fs_node_put(node);
		mutex_lock(&search->mutex);
		answer_locked(search, find_locked(search, key, fs_handle_bytes(&handle)));
		mutex_unlock(&search->mutex);
	}
	return err;
}

bool reconnect_saw_nothing_of(struct fs_mount *mnt, uint64_t epoch)
{
	struct reconnect *search = &mnt->reconnect;
	bool absent;

	mutex_lock(&search->mutex);
	absent = epoch < search->absent_before && clock_ns() < search->absent_until;
	mutex_unlock(&search->mutex);
	return absent;
}

static void trust_locked(struct reconnect *search, uint64_t epoch, int64_t took_ns)
{
	int64_t until = clock_ns() + MIN(TRUST_PER_SCAN * took_ns, LONGEST_TRUST_MS * MS);

	search->absent_before = epoch;
	search->absent_until = MAX(search->absent_until, until);
}

static bool is_hopeless(const struct reconnect *search, struct want *want, int64_t took_ns)
{
	if (want->scans++ == 0)
		want->first_epoch = search->epoch;
	want->scanned_ns += took_ns;
	return want->scans >= MOST_SCANS ||
	       (want->scans >= FEWEST_SCANS && want->scanned_ns >= SLOW_SCANS_MS * MS);
}

static void give_up_locked(struct reconnect *search, struct want *want)
{
	hints_note_gone(&want->handle,
			clock_ms() + (want->delayed ? VERDICT_AFTER_DELAY_MS : VERDICT_MS));
	answer_locked(search, want);
}

/* Gives up the wants that the scan which has just ended shows to be gone. */
static void judge_locked(struct reconnect *search, bool disturbed, int64_t took_ns)
{
	if (!disturbed)
		trust_locked(search, search->epoch, took_ns);
	TABLE_FOREACH(node, &search->wants) {
		struct want *want = container_of(node, struct want, node);

		if (want->epoch == search->epoch)
			continue;
		if (!disturbed) {
			trust_locked(search, search->epoch, want->scanned_ns + took_ns);
			give_up_locked(search, want);
		} else if (is_hopeless(search, want, took_ns)) {
			trust_locked(search, want->first_epoch, want->scanned_ns);
			give_up_locked(search, want);
		}
	}
}

/* After a scan that failed, every request is told to try again. */
static void abandon_locked(struct reconnect *search)
{
	TABLE_FOREACH(node, &search->wants)
		answer_locked(search, container_of(node, struct want, node));
}

/* Returns when the next scan may begin. */
static int64_t charge_locked(struct reconnect *search, int64_t began, int64_t ended)
{
	int64_t credit = 2 * BURST_MS * MS;

	search->paid_at = MAX(search->paid_at, began) + 2 * (ended - began);
	search->paid_at = MIN(search->paid_at, ended + credit + LONGEST_REST_MS * MS);
	return search->paid_at - credit;
}

static int walk_as_server(struct fs_mount *mnt, bool *disturbed)
{
	int err = cred_assume_server();

	CRED_RAISED_SCOPE();
	return err ?: walk_mount(mnt, disturbed);
}

static void run(void *arg)
{
	struct fs_mount *mnt = arg;
	struct fs_export *exp = fs_export_get(mnt->exp);
	struct reconnect *search = &mnt->reconnect;

	mutex_lock(&search->mutex);
	while (table_count(&search->wants) > 0) {
		int64_t began = clock_ns(), ended, next;
		bool disturbed = false;
		int err;

		search->epoch = hints_new_epoch();
		mutex_unlock(&search->mutex);
		reconnect_count_scan();
		err = walk_as_server(mnt, &disturbed);
		ended = clock_ns();

		mutex_lock(&search->mutex);
		if (err)
			abandon_locked(search);
		else
			judge_locked(search, disturbed, ended - began);
		next = charge_locked(search, began, ended);
		mutex_unlock(&search->mutex);
		while (clock_ns() < next && !export_is_letting_go(exp))
			usleep(REST_STEP_MS * 1000);
		mutex_lock(&search->mutex);
	}
	search->running = false;
	mutex_unlock(&search->mutex);
	mount_put(mnt);
	exp->searches--;
	fs_export_put(exp);
}

/* The caller holds the mount too, so the thread's reference can be undone under the mutex. */
static bool start_locked(struct fs_mount *mnt)
{
	if (mnt->reconnect.running)
		return true;
	mnt->exp->searches++;
	mnt->reconnect.running = rpc_run_in_background(run, mount_get(mnt)) == 0;
	if (!mnt->reconnect.running) {
		mnt->exp->searches--;
		mnt->refs--;
	}
	return mnt->reconnect.running;
}

static struct want *add_locked(struct fs_mount *mnt, uint64_t key, struct slice handle)
{
	struct reconnect *search = &mnt->reconnect;
	struct want *want;

	if (table_count(&search->wants) >= MAX_WANTS || !start_locked(mnt))
		return NULL;
	want = malloc(sizeof(*want));
	if (!want)
		return NULL;
	*want = (struct want){
		.key = key,
		.handle = fs_handle_from_bytes(handle),
		.deadline = clock_ms() + PATIENCE_MS,
		.epoch = search->epoch,
	};
	if (inode_key_add(&search->wants, &want->node, &want->key))
		return want;
	free(want);
	return NULL;
}

int reconnect_await(struct fs_mount *mnt, struct slice handle, struct waiter *waiter)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	uint64_t key = inode_key(mnt->fs_id, fs_handle_parse(handle).ino);
	struct reconnect *search = &mnt->reconnect;
	struct want *want;
	int64_t patience;
	int err = -EAGAIN;

	pthread_once(&once, init_queues);
	if (waiter && waitq_take_result(queue_of(handle), waiter) == token_of(handle))
		return -EAGAIN;
	mutex_lock(&search->mutex);
	want = find_locked(search, key, handle) ?: add_locked(mnt, key, handle);
	patience = want && waiter ? want->deadline - clock_ms() : 0;
	if (patience > 0)
		err = waitq_park(queue_of(handle), waiter, patience);
	else if (want)
		want->delayed = true;
	mutex_unlock(&search->mutex);
	return err;
}
