/*
 * One thread per tree scans for all the handles that are wanted, while there are any.
 *
 * A wanted file is given up only by a scan that began after it was asked for. One is enough if no
 * directory changed meanwhile. On a tree that never rests, several must agree, so that a file
 * would have to be moved out of the way of each in turn. A scan notes every inode that it meets,
 * so it also shows which of the remembered ones are gone, and those need no scan of their own.
 */
#include <stdlib.h>

#include "nfs/fs/handle/hints.h"
#include "nfs/fs/private.h"
#include "rpc/rpc.h"
#include "rpc/sched/loop.h"

#define MS INT64_C(1000000)

enum {
	MAX_WANTS = 16384,

	/* Linux's NFSv3 client sleeps five seconds after a DELAY, so a short wait is worth a lot.
	 */
	PATIENCE_MS = 1000,

	/* Disturbed scans that amount to a quiet one: the most, or the fewest if they are slow. */
	MOST_SCANS = 24,
	FEWEST_SCANS = 3,
	SLOW_SCANS_MS = 500,

	/* Scanning gets half of the time, beyond a burst. No rest is longer than the last. */
	BURST_MS = 1000,
	REST_STEP_MS = 20,
	LONGEST_REST_MS = 5000,

	/* How long "not here" stands: until a client that was sent away is back, or else briefly.
	 */
	VERDICT_AFTER_DELAY_MS = 60000,
	VERDICT_MS = 1000,

	/* A scan also speaks for the other files that it missed, for this many times its length. */
	TRUST_PER_SCAN = 30,
	LONGEST_TRUST_MS = 60000,
};

struct want {
	struct table_node node; /* while the result is -EINPROGRESS */
	uint64_t key;
	struct fs_handle handle;
	int result;
	unsigned int waiters;
	bool delayed;	      /* someone has been told to come back */
	uint64_t epoch;	      /* only later scans count */
	uint64_t first_epoch; /* of the scans that have not found it */
	unsigned int scans;
	int64_t scanned_ns;
};

static _Atomic uint64_t scan_count;

uint64_t search_scan_count(void)
{
	return scan_count;
}

static void answer_locked(struct search *search, struct want *want, int result)
{
	table_remove(&search->wants, &want->node);
	want->result = result;
	if (want->waiters == 0)
		free(want);
	else
		pthread_cond_broadcast(&search->answered);
}

static struct want *find_locked(struct search *search, uint64_t key, struct slice handle)
{
	INODE_KEY_FOREACH(node, &search->wants, key) {
		struct want *want = container_of(node, struct want, node);

		if (slice_equal(fs_handle_bytes(&want->handle), handle))
			return want;
	}
	return NULL;
}

bool search_wants(struct fs_mount *mnt, uint64_t ino)
{
	uint64_t key = inode_key(mnt->fs_id, ino);
	bool wanted;

	pthread_mutex_lock(&mnt->search.lock);
	wanted = inode_key_first(&mnt->search.wants, key) != NULL;
	pthread_mutex_unlock(&mnt->search.lock);
	return wanted;
}

void search_missed(struct fs_mount *mnt, uint64_t ino)
{
	uint64_t key = inode_key(mnt->fs_id, ino);

	pthread_mutex_lock(&mnt->search.lock);
	INODE_KEY_FOREACH(node, &mnt->search.wants, key)
		container_of(node, struct want, node)->scans = 0;
	pthread_mutex_unlock(&mnt->search.lock);
}

static bool wanted_as(struct fs_mount *mnt, uint64_t key, const struct identity *identity,
		      struct fs_handle *handle)
{
	bool wanted = false;

	pthread_mutex_lock(&mnt->search.lock);
	INODE_KEY_FOREACH(node, &mnt->search.wants, key) {
		*handle = container_of(node, struct want, node)->handle;
		wanted = identity_matches(mnt, identity, fs_handle_bytes(handle));
		if (wanted)
			break;
	}
	pthread_mutex_unlock(&mnt->search.lock);
	return wanted;
}

/* The node is cached at once, so that the file cannot get away again before it is collected. */
int search_offer(struct fs_mount *mnt, int fd, uint64_t ino)
{
	uint64_t key = inode_key(mnt->fs_id, ino);
	struct search *search = &mnt->search;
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
		pthread_mutex_lock(&search->lock);
		answer_locked(search, find_locked(search, key, fs_handle_bytes(&handle)), 0);
		pthread_mutex_unlock(&search->lock);
	}
	return err;
}

bool search_saw_nothing_of(struct fs_mount *mnt, uint64_t epoch)
{
	struct search *search = &mnt->search;
	bool absent;

	pthread_mutex_lock(&search->lock);
	absent = epoch < search->absent_before && clock_ns() < search->absent_until;
	pthread_mutex_unlock(&search->lock);
	return absent;
}

static void trust_locked(struct search *search, uint64_t epoch, int64_t took_ns)
{
	search->absent_before = epoch;
	search->absent_until = clock_ns() + MIN(TRUST_PER_SCAN * took_ns, LONGEST_TRUST_MS * MS);
}

static bool is_hopeless(const struct search *search, struct want *want, int64_t took_ns)
{
	if (want->scans++ == 0)
		want->first_epoch = search->epoch;
	want->scanned_ns += took_ns;
	return want->scans >= MOST_SCANS ||
	       (want->scans >= FEWEST_SCANS && want->scanned_ns >= SLOW_SCANS_MS * MS);
}

static void give_up_locked(struct search *search, struct want *want)
{
	gone_note(&want->handle,
		  clock_ms() + (want->delayed ? VERDICT_AFTER_DELAY_MS : VERDICT_MS));
	answer_locked(search, want, -ESTALE);
}

/* @outcome is walk_mount()'s. */
static void judge_locked(struct search *search, int outcome, int64_t took_ns)
{
	if (outcome > 0)
		trust_locked(search, search->epoch, took_ns);
	TABLE_FOREACH(node, &search->wants) {
		struct want *want = container_of(node, struct want, node);

		if (outcome < 0) {
			answer_locked(search, want, -EAGAIN);
		} else if (want->epoch == search->epoch) {
			continue;
		} else if (outcome > 0) {
			give_up_locked(search, want);
		} else if (is_hopeless(search, want, took_ns)) {
			trust_locked(search, want->first_epoch, took_ns);
			give_up_locked(search, want);
		}
	}
}

/* Returns when the next scan may begin. */
static int64_t charge_locked(struct search *search, int64_t began, int64_t ended)
{
	int64_t credit = 2 * BURST_MS * MS;

	search->paid_at = MAX(search->paid_at, began) + 2 * (ended - began);
	search->paid_at = MIN(search->paid_at, ended + credit + LONGEST_REST_MS * MS);
	return search->paid_at - credit;
}

static void run(void *arg)
{
	struct fs_mount *mnt = arg;
	struct fs_export *exp = fs_export_get(mnt->exp);
	struct search *search = &mnt->search;

	pthread_mutex_lock(&search->lock);
	while (search->wants.head) {
		int64_t began = clock_ns(), ended, next;
		int outcome;

		search->epoch = hints_new_epoch();
		pthread_mutex_unlock(&search->lock);
		scan_count++;
		outcome = cred_assume_server() ?: walk_mount(mnt);
		ended = clock_ns();

		pthread_mutex_lock(&search->lock);
		judge_locked(search, outcome, ended - began);
		next = charge_locked(search, began, ended);
		pthread_mutex_unlock(&search->lock);
		while (clock_ns() < next && !exp->retired)
			usleep(REST_STEP_MS * 1000);
		pthread_mutex_lock(&search->lock);
	}
	search->running = false;
	pthread_mutex_unlock(&search->lock);
	mount_put(mnt);
	exp->searches--;
	fs_export_put(exp);
}

/* The caller holds the tree too, so its reference can be given back under its lock. */
static bool start_locked(struct fs_mount *mnt)
{
	if (mnt->search.running)
		return true;
	mnt->exp->searches++;
	mnt->search.running = rpc_run_in_background(run, mount_get(mnt)) == 0;
	if (!mnt->search.running) {
		mnt->exp->searches--;
		mnt->refs--;
	}
	return mnt->search.running;
}

static struct want *add_locked(struct fs_mount *mnt, uint64_t key, struct slice handle)
{
	struct search *search = &mnt->search;
	struct want *want;

	if (table_count(&search->wants) >= MAX_WANTS || !start_locked(mnt))
		return NULL;
	want = malloc(sizeof(*want));
	if (!want)
		return NULL;
	*want = (struct want){
		.key = key,
		.handle = fs_handle_from_bytes(handle),
		.result = -EINPROGRESS,
		.epoch = search->epoch,
	};
	if (!search->wants.head)
		search->wanted_since = clock_ns();
	if (inode_key_add(&search->wants, &want->node, &want->key))
		return want;
	free(want);
	return NULL;
}

/* All share one deadline, so that a long search holds no threads. */
static int await_locked(struct search *search, struct want *want)
{
	int64_t until = search->wanted_since + PATIENCE_MS * MS;
	struct timespec deadline = { until / (1000 * MS), until % (1000 * MS) };
	int result;

	want->waiters++;
	while (want->result == -EINPROGRESS &&
	       !pthread_cond_clockwait(&search->answered, &search->lock, CLOCK_MONOTONIC,
				       &deadline))
		continue;
	want->waiters--;
	result = want->result;
	if (result == -EINPROGRESS) {
		want->delayed = true;
		return -EAGAIN;
	}
	if (want->waiters == 0)
		free(want);
	return result;
}

int search_for(struct fs_mount *mnt, struct slice handle)
{
	uint64_t key = inode_key(mnt->fs_id, fs_handle_parse(handle).ino);
	struct search *search = &mnt->search;
	struct want *want;
	int result;

	rpc_will_block();
	pthread_mutex_lock(&search->lock);
	want = find_locked(search, key, handle) ?: add_locked(mnt, key, handle);
	result = want ? await_locked(search, want) : -EAGAIN;
	pthread_mutex_unlock(&search->lock);
	return result;
}
