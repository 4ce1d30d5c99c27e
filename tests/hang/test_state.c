/*
 * A hang at each system call that opens, locks, closes or records a client: see sweep.h. The
 * operations that also watch the reaper or the descriptor cache take seconds for each call.
 *
 * Run: cell check host asan ONLY=lock
 * Run: cell full host asan ONLY=open
 * Run: cell full host asan ONLY=record
 * Run: cell full host asan ONLY=reaper
 * Run: cell full host asan ONLY=idle
 */
#include "tests/hang/sweep.h"

/* For operations whose system calls are made in the background. */
static uint32_t await_release(struct scene *scene)
{
	return !sweep_await_unlocked(text("%s/file", scene->path.s).s);
}

static uint32_t nlm_test_lock(struct scene *scene)
{
	return lockd_run(LOCKD_TEST, scene->lock);
}

/* The second request moves the lock to a descriptor that is open for writing. */
static uint32_t nlm_lock_and_unlock(struct scene *scene)
{
	struct lockd_lock shared = scene->lock;

	shared.shared = true;
	return lockd_run(LOCKD_LOCK, shared)
		       ?: lockd_run(LOCKD_LOCK, scene->lock) ?: lockd_run(LOCKD_UNLOCK, scene->lock);
}

static uint32_t nlm_open_and_close(struct scene *scene)
{
	scene->lock.access = SHARE_BOTH;
	return lockd_run(LOCKD_SHARE, scene->lock) ?: lockd_run(LOCKD_UNSHARE, scene->lock);
}

static struct lockd_lock second_process(const struct scene *scene)
{
	struct lockd_lock waiter = scene->lock;

	waiter.svid++;
	waiter.block = true;
	return waiter;
}

static void hold_and_wait(struct scene *scene)
{
	assert_lockd(LOCK, scene->lock, GRANTED);
	assert_lockd(LOCK, second_process(scene), BLOCKED);
}

/* No one answers the grant, so the CANCEL takes the lock back. */
static uint32_t nlm_lock_granted_and_cancelled(struct scene *scene)
{
	uint32_t status = lockd_run(LOCKD_UNLOCK, scene->lock);

	for (int64_t deadline = clock_ms() + PATIENCE_MS;
	     !status && lockd_run(LOCKD_TEST, scene->lock) == LCK_GRANTED; sleep_ms(50))
		status = clock_ms() > deadline;
	return status ?: lockd_run(LOCKD_CANCEL, second_process(scene));
}

static void hold_as_another_host(struct scene *scene)
{
	scene->lock.host = "restarting";
	assert_lockd(SHARE, scene->lock, GRANTED);
	hold_and_wait(scene);
}

static uint32_t nlm_locks_freed_by_a_notice(struct scene *scene)
{
	static uint32_t state = 3;

	statd_notify(scene->client, scene->lock.host, state += 2);
	return await_release(scene);
}

static uint32_t nfs4_open_a_new_file(struct scene *scene)
{
	scene->opens[0].create = true;
	return v4_open(&scene->session, &scene->dir, "new", &scene->opens[0]);
}

static uint32_t nfs4_open_write_and_close(struct scene *scene)
{
	struct v4_file *file = &scene->opens[0];

	return v4_open(&scene->session, &scene->dir, "file", file)
		       ?: v4_write(file, 0, TEXT) ?: v4_close(file);
}

static void open_the_file(struct scene *scene)
{
	assert_ok(v4_open(&scene->session, &scene->dir, "file", &scene->opens[0]));
}

static uint32_t nfs4_lock_and_unlock(struct scene *scene)
{
	struct v4_file *file = &scene->opens[0];

	return v4_test_lock(file, LOCK_EXCLUSIVE, WHOLE_FILE, NULL)
		       ?: v4_lock(file, LOCK_EXCLUSIVE, WHOLE_FILE, NULL) ?: v4_unlock(file, WHOLE_FILE);
}

static void hold_by_nfs4(struct scene *scene)
{
	open_the_file(scene);
	assert_ok(v4_write(&scene->opens[0], 0, TEXT));
	assert_ok(v4_lock(&scene->opens[0], LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
}

static uint32_t nfs4_close_with_a_lock(struct scene *scene)
{
	return v4_close(&scene->opens[0]);
}

static void hold_by_both(struct scene *scene)
{
	hold_by_nfs4(scene);
	scene->lock.block = true;
	assert_lockd(LOCK, scene->lock, BLOCKED);
}

static uint32_t unexport_with_locks(struct scene *scene)
{
	server_set_exports(server, WELL_EXPORT);
	return sweep_rnfsctl("reload", NULL) ?: await_release(scene);
}

/* Gives the scene a client that is not the bystander's, and is not on record. */
static void log_in_anew(struct scene *scene)
{
	v4_login(&scene->session, scene->client, scene->session.minor, basename(scene->path.s));
}

static void hold_as_another_client(struct scene *scene)
{
	log_in_anew(scene);
	hold_by_nfs4(scene);
}

static uint32_t evict(struct scene *scene)
{
	return sweep_rnfsctl("evict", text("nfs4-%016jx", (uintmax_t)scene->session.clientid).s)
		       ?: await_release(scene);
}

static void dirty_the_file(struct scene *scene)
{
	assert_ok(v3_write(scene->client, &scene->file, 0, TEXT, WRITE_UNSTABLE, NULL));
}

static uint32_t idle_descriptors_are_closed(struct scene *scene)
{
	return !sweep_await_closed(text("%s/file", scene->path.s).s);
}

static uint32_t nlm_host_is_recorded(struct scene *scene)
{
	scene->lock.host = basename(scene->path.s);
	return lockd_run(LOCKD_LOCK, scene->lock);
}

static uint32_t nfs4_client_is_recorded(struct scene *scene)
{
	return v4_open(&scene->session, &scene->dir, "file", &scene->opens[0]);
}

static void come_and_go(struct scene *scene)
{
	log_in_anew(scene);
	open_the_file(scene);
	assert_ok(v4_close(&scene->opens[0]));
}

static uint32_t nfs4_record_is_removed(struct scene *scene)
{
	return v4_logout(&scene->session);
}

static const struct operation operations[] = {
	OPERATION(nlm_test_lock),
	OPERATION(nlm_lock_and_unlock),
	OPERATION(nlm_lock_granted_and_cancelled, .prepare = hold_and_wait),
	OPERATION(nlm_locks_freed_by_a_notice, .prepare = hold_as_another_host),
	OPERATION(nfs4_lock_and_unlock, .prepare = open_the_file),
	{ "nfs40_lock_and_unlock", nfs4_lock_and_unlock, open_the_file, .minor_zero = true },
	OPERATION(nfs4_close_with_a_lock, .prepare = hold_by_nfs4),
	{ "evict_with_a_lock", evict, .prepare = hold_as_another_client },
	OPERATION(unexport_with_locks, .prepare = hold_by_both, .unexports = true),

	OPERATION(nlm_open_and_close),
	OPERATION(nfs4_open_a_new_file),
	OPERATION(nfs4_open_write_and_close),
	{ "nfs40_open_write_and_close", nfs4_open_write_and_close, .minor_zero = true },

	OPERATION(nlm_host_is_recorded, .hangs_records = true),
	OPERATION(nfs4_client_is_recorded, .prepare = log_in_anew, .hangs_records = true),
	OPERATION(nfs4_record_is_removed, .prepare = come_and_go, .hangs_records = true),
	{ "evicted_record_is_removed", evict, hold_as_another_client, .hangs_records = true },

	{ "reaper_beside_a_range", nfs4_lock_and_unlock, open_the_file, .watches_reaper = true },
	{ "reaper_beside_a_close", nfs4_close_with_a_lock, hold_by_nfs4, .watches_reaper = true },
	{ "reaper_beside_an_expiry", await_release, hold_as_another_client,
	  .watches_reaper = true },

	OPERATION(idle_descriptors_are_closed, .prepare = dirty_the_file, .watches_cache = true),
};

SWEEP_MAIN(operations)
