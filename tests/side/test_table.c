/*
 * The lock table, on real files and against a model that keeps one cell for each owner and byte.
 *
 * Run: cell check host asan
 */
#include <event2/event.h>
#include <event2/thread.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include "nfs/nfs.h"
#include "nfs/state/lock/lock.h"
#include "nfs/state/shares.h"
#include "rpc/rpc.h"
#include "rpc/util/timer.h"
#include "tests/client/test.h"

enum {
	OWNERS = 4,
	LOCAL = OWNERS, /* a process on this machine */
	CELLS = 48,
	NEAR_CELLS = 32, /* the rest end at 2^64, where the kernel has no locks */
	STEPS = 30000,
	MANY_RANGES = 10000,
	PATIENCE_S = 60,
};

enum hold {
	FREE,
	SHARED,
	EXCLUSIVE
};

static const struct lock_range whole = { 0, UINT64_MAX, true };
static const struct fs_caller superuser;

static char *scratch;
static struct fs_export *exported;
static struct fs_node *node;
static struct lock_holder *holders[OWNERS];
static struct lock_conflict conflict;
static sem_t resumed;
static int local_fd, probe_fd;
static enum hold model[OWNERS + 1][CELLS], listed[OWNERS][CELLS];

/* Each differs from another in just one field. */
static struct lock_owner owner(size_t index)
{
	return (struct lock_owner){ index == 1 ? LOCK_NLM : LOCK_NFS4, 1, index == 2,
				    slice_from_string(index == 3 ? "other" : "name"), NULL };
}

static size_t index_of(const struct lock_owner *found)
{
	if (found->protocol != LOCK_NFS4)
		return found->protocol == LOCK_NLM ? 1 : LOCAL;
	return found->pid ? 2 : slice_equal(found->name, owner(3).name) ? 3 : 0;
}

/* The last near cell stands for everything up to the first far one. */
static uint64_t start_of(size_t cell)
{
	return cell < NEAR_CELLS ? cell : UINT64_MAX - (CELLS - 1 - cell);
}

static size_t cell_at(uint64_t offset)
{
	return offset < start_of(NEAR_CELLS) ? MIN(offset, NEAR_CELLS - 1)
					     : CELLS - 1 - (UINT64_MAX - offset);
}

static struct lock_range range_of(size_t first, size_t last, bool exclusive)
{
	return (struct lock_range){ start_of(first),
				    last == CELLS - 1 ? UINT64_MAX : start_of(last + 1) - 1,
				    exclusive };
}

static struct flock flock_of(size_t first, size_t last, enum hold hold)
{
	static const short types[] = { F_UNLCK, F_RDLCK, F_WRLCK };

	return (struct flock){ types[hold], SEEK_SET, (off_t)first,
			       last >= NEAR_CELLS - 1 ? 0 : (off_t)(last - first + 1), 0 };
}

static bool lock_locally(size_t first, size_t last, enum hold hold)
{
	struct flock lock = flock_of(first, last, hold);

	return fcntl(local_fd, F_OFD_SETLK, &lock) == 0;
}

static bool in_the_way(size_t other, size_t first, size_t last, enum hold wanted)
{
	for (size_t cell = first; cell <= last; cell++) {
		if (model[other][cell] && (wanted == EXCLUSIVE || model[other][cell] == EXCLUSIVE))
			return true;
	}
	return false;
}

static bool model_refuses(size_t who, size_t first, size_t last, enum hold wanted)
{
	for (size_t other = 0; wanted && other <= LOCAL; other++) {
		if (other != who && in_the_way(other, first, last, wanted))
			return true;
	}
	return false;
}

static void model_set(size_t who, size_t first, size_t last, enum hold hold)
{
	for (size_t cell = first; cell <= last; cell++)
		model[who][cell] = hold;
}

static void check_answer(int err, size_t who, size_t first, size_t last, enum hold wanted)
{
	size_t other;

	assert_int_equal(err, model_refuses(who, first, last, wanted) ? -EBUSY : 0);
	if (!err)
		return;
	other = index_of(&conflict.owner);
	assert_int_not_equal(other, who);
	assert_true(in_the_way(other, MAX(first, cell_at(conflict.range.first)),
			       MIN(last, cell_at(conflict.range.last)), wanted));
	assert_int_equal(model[other][cell_at(conflict.range.first)],
			 conflict.range.exclusive ? EXCLUSIVE : SHARED);
}

static void list_range(struct fs_node *of, const struct lock_owner *whose,
		       const struct lock_range *range, bool held, void *unused)
{
	enum hold *cells = listed[index_of(whose)], hold = range->exclusive ? EXCLUSIVE : SHARED;
	size_t first = cell_at(range->first);

	/* They come in order, and neighbors of one type must have merged. */
	assert_true(first == 0 || cells[first - 1] != hold);
	for (size_t cell = first; cell <= cell_at(range->last); cell++) {
		assert_int_equal(cells[cell], FREE);
		cells[cell] = hold;
	}
}

static void check_table_and_kernel(size_t cell)
{
	memset(listed, 0, sizeof(listed));
	lock_each(list_range, NULL);
	assert_memory_equal(listed, model, sizeof(listed));

	for (enum hold hold = SHARED; hold <= EXCLUSIVE; hold++) {
		struct flock lock = flock_of(cell, cell, hold);

		must(fcntl(probe_fd, F_OFD_GETLK, &lock));
		assert_int_equal(lock.l_type != F_UNLCK, model_refuses(SIZE_MAX, cell, cell, hold));
	}
}

static void resume(struct waiter *waiter)
{
	sem_post(&resumed);
}

static void await(sem_t *event)
{
	assert_int_equal(sem_timedwait(event, &(struct timespec){ time(NULL) + PATIENCE_S, 0 }), 0);
}

/* Evaluates @call, which names `waiter`, again and again for as long as it parks. */
#define AS_REQUEST(call)                               \
	({                                             \
		struct waiter waiter;                  \
		int result;                            \
                                                       \
		do {                                   \
			waiter_begin(&waiter, resume); \
			result = (call);               \
			if (!waiter_release(&waiter))  \
				await(&resumed);       \
		} while (result == -EPARKED);          \
		result;                                \
	})

static int acquire(size_t who, struct lock_range range)
{
	return AS_REQUEST(lock_set(holders[who], &range, &waiter, &conflict));
}

static int release(size_t who, struct lock_range range)
{
	return AS_REQUEST(lock_clear(holders[who], &range, &waiter));
}

static int probe(size_t who, struct lock_range range)
{
	struct lock_owner asker = owner(who);

	return AS_REQUEST(lock_probe(node, &asker, &range, &waiter, &conflict));
}

static void get_holder(size_t index)
{
	struct lock_owner who = owner(index);

	assert_int_equal(lock_holder_get(node, &who, &holders[index]), 0);
}

static void step(uint64_t *seed)
{
	size_t who = random_below(seed, OWNERS + 1), cells = who == LOCAL ? NEAR_CELLS : CELLS;
	size_t first = random_below(seed, cells), span = random_below(seed, 8) ? 4 : cells;
	size_t last = first + random_below(seed, MIN(span, cells - first));
	enum hold hold = random_below(seed, 2) ? FREE : 1 + random_below(seed, 2);
	struct lock_range range = range_of(first, last, hold == EXCLUSIVE);
	bool refused = model_refuses(who, first, last, hold);

	if (who == LOCAL) {
		assert_int_equal(lock_locally(first, last, hold), !refused);
	} else if (hold) {
		check_answer(probe(who, range), who, first, last, hold);
		check_answer(acquire(who, range), who, first, last, hold);
	} else if (random_below(seed, 30)) {
		assert_int_equal(release(who, range), 0);
	} else {
		(random_below(seed, 2) ? lock_holder_put : lock_holder_put_async)(holders[who]);
		get_holder(who);
		/* This parks until the old descriptor is closed. */
		assert_int_equal(release(who, whole), 0);
		model_set(who, 0, CELLS - 1, FREE);
	}
	if (!refused)
		model_set(who, first, last, hold);
	if (who != LOCAL)
		assert_int_equal(lock_holder_has_locks(holders[who]),
				 in_the_way(who, 0, CELLS - 1, EXCLUSIVE));
}

static void agrees_with_the_model(void **state)
{
	uint64_t seed = random_seed();

	for (int i = 0; i < STEPS; i++) {
		step(&seed);
		check_table_and_kernel(random_below(&seed, NEAR_CELLS));
	}
}

static struct lock_range byte(uint64_t offset, bool exclusive)
{
	return (struct lock_range){ offset, offset, exclusive };
}

static void many_shared_ranges_survive_an_upgrade(void **state)
{
	for (uint64_t i = MANY_RANGES; i > 0; i--)
		assert_int_equal(acquire(0, byte(2 * i, false)), 0);
	assert_int_equal(acquire(0, byte(0, true)), 0);
	assert_false(lock_locally(NEAR_CELLS - 1, CELLS, EXCLUSIVE));
	assert_int_equal(acquire(1, byte(MANY_RANGES, true)), -EBUSY);
	assert_int_equal(acquire(1, byte(MANY_RANGES + 1, true)), 0);
}

static sem_t woken;
static atomic_bool was_timed_out;

static void wake(struct fs_node *of, const struct lock_owner *whose, const struct lock_range *range,
		 bool timed_out)
{
	was_timed_out = timed_out;
	sem_post(&woken);
}

static int wait_for(size_t who, struct lock_range range, int64_t timeout_ms)
{
	struct lock_owner waiter = owner(who);

	return lock_wait(node, &waiter, &range, timeout_ms, wake);
}

static void assert_woken(bool timed_out)
{
	await(&woken);
	assert_int_equal(was_timed_out, timed_out);
}

static void assert_not_woken(void)
{
	sleep_ms(100);
	assert_int_equal(sem_trywait(&woken), -1);
}

static void waiters_are_woken_once(void **state)
{
	assert_int_equal(wait_for(1, whole, INT32_MAX), 0);
	assert_woken(false);

	assert_int_equal(acquire(0, range_of(0, 9, true)), 0);
	assert_true(lock_locally(10, 10, EXCLUSIVE));
	assert_int_equal(wait_for(2, whole, 20), 0);
	assert_woken(true);
	assert_int_equal(wait_for(1, range_of(5, 10, false), INT32_MAX), 0);
	assert_int_equal(wait_for(1, range_of(5, 10, false), INT32_MAX), 0);
	assert_int_equal(acquire(0, range_of(0, 9, false)), 0);
	assert_not_woken();
	assert_true(lock_locally(10, 10, FREE));
	assert_woken(false);
	assert_not_woken();
}

static void clients_have_limits(void **state)
{
	const uint64_t far = UINT64_C(1) << 63;
	struct lock_owner waiter = owner(1);

	for (uint64_t i = 0; i < LOCK_MAX_RANGES; i++)
		assert_int_equal(acquire(0, (struct lock_range){ far + 4 * i, far + 4 * i + 2, 1 }),
				 0);
	assert_int_equal(acquire(2, byte(0, true)), -ENOLCK);
	assert_int_equal(release(0, byte(far + 1, false)), -ENOLCK);
	assert_int_equal(acquire(1, byte(0, true)), 0);
	assert_int_equal(acquire(0, byte(far + 3, true)), 0);
	assert_int_equal(acquire(2, byte(1, true)), 0);

	for (uint64_t i = 0; i <= LOCK_MAX_WAITERS; i++)
		assert_int_equal(wait_for(1, (struct lock_range){ 1, 1 + i, true }, INT32_MAX),
				 i < LOCK_MAX_WAITERS ? 0 : -ENOLCK);
	for (uint64_t i = 0; i < LOCK_MAX_WAITERS; i++)
		lock_cancel_wait(node, &waiter, &(struct lock_range){ 1, 1 + i, true });
	assert_int_equal(release(2, whole), 0);
	assert_not_woken();
}

static int begin(size_t who)
{
	return AS_REQUEST(lock_begin(holders[who], &waiter));
}

static void a_busy_file_parks_others(void **state)
{
	struct waiter waiter;

	assert_int_equal(lock_begin(holders[0], NULL), 0);
	assert_int_equal(lock_set(holders[1], &whole, NULL, &conflict), -EAGAIN);
	assert_int_equal(acquire(1, whole), -EAGAIN);
	assert_int_equal(wait_for(2, whole, INT32_MAX), 0);
	assert_not_woken();
	lock_end(holders[0]);
	assert_woken(false);

	assert_int_equal(begin(0), 0);
	waiter_begin(&waiter, resume);
	assert_int_equal(lock_set(holders[1], &whole, &waiter, &conflict), -EPARKED);
	assert_false(lock_holder_has_locks(holders[1]));
	lock_end(holders[0]);
	assert_true(waiter_release(&waiter));
}

static void revoking_ends_a_transaction_too(void **state)
{
	struct lock_holder *old = lock_holder_hold(holders[0]);

	assert_int_equal(acquire(0, byte(1, true)), 0);
	assert_true(lock_client_has_locks(LOCK_NFS4, 1));
	assert_int_equal(lock_begin(old, NULL), 0);
	lock_holder_revoke(holders[0]);
	get_holder(0);
	assert_false(lock_holder_has_locks(holders[0]));
	assert_int_equal(lock_add(old, &whole, &conflict), -ESTALE);
	lock_end(old);
	/* The kernel still has the lock, which must not pass for a local process's. */
	assert_int_equal(lock_set(holders[1], &whole, NULL, &conflict), -EAGAIN);
	lock_holder_put(old);
	assert_false(lock_client_has_locks(LOCK_NFS4, 1));
	assert_int_equal(acquire(1, whole), 0);
}

static bool has_lapsed(const struct share *share)
{
	return share->client % 2;
}

static bool clashes(const struct share *other, uint32_t access, uint32_t deny)
{
	return access & other->deny || deny & other->access;
}

static void change_a_share(struct share shares[OWNERS], uint64_t *seed)
{
	struct share *share = &shares[random_below(seed, OWNERS)], before = *share;
	uint32_t access = random_below(seed, 4), deny = random_below(seed, 4);
	bool replace = random_below(seed, 2), denied = false, by_live = false;
	struct share_blocker blocker;

	for (const struct share *other = shares; other < shares + OWNERS; other++) {
		if (clashes(other, access, deny) && !(replace && other == share)) {
			denied = true;
			by_live |= !has_lapsed(other);
		}
	}
	assert_int_equal(
		(replace ? share_replace : share_extend)(share, node, access, deny, &blocker),
		denied ? -EBUSY : 0);
	assert_int_equal(blocker.ops != NULL, denied && !by_live);
	assert_int_equal(share->access,
			 denied ? before.access : access | (replace ? 0 : before.access));
	assert_int_equal(share->deny, denied ? before.deny : deny | (replace ? 0 : before.deny));
}

static void shares_agree_with_the_model(void **state)
{
	static const struct share_ops ops = { .has_lapsed = has_lapsed };
	struct share shares[OWNERS];
	uint64_t seed = random_seed();

	for (size_t i = 0; i < OWNERS; i++)
		share_init(&shares[i], &ops, i);
	for (int i = 0; i < STEPS; i++) {
		change_a_share(shares, &seed);
		share_reduce(&shares[random_below(&seed, OWNERS)], random_below(&seed, 4),
			     random_below(&seed, 4));
	}
	for (size_t i = 0; i < OWNERS; i++)
		share_reduce(&shares[i], 0, 0);
	assert_null(fs_inode_of(node)->shares);
}

static struct fs_node *open_node(struct fs_export *in, const char *name)
{
	struct fs_node *root, *found;
	struct fs_attr attr;

	assert_int_equal(fs_root(in, FS_FORM_USUAL, &root), 0);
	assert_int_equal(fs_lookup(&superuser, root, name, &found, &attr), 0);
	fs_node_put(root);
	return found;
}

static void takes_only_shared_locks(struct fs_node *file, int refusal)
{
	struct lock_owner who = owner(0);
	struct lock_holder *holder;

	assert_int_equal(lock_holder_get(file, &who, &holder), 0);
	assert_int_equal(lock_set(holder, &(struct lock_range){ 0, 9, false }, NULL, &conflict), 0);
	assert_int_equal(lock_set(holder, &whole, NULL, &conflict), refusal);
	assert_true(lock_holder_has_locks(holder));
	lock_holder_put(holder);
	fs_node_put(file);
}

static void mount_read_only(const char *dir)
{
	CRED_RAISED_SCOPE();
	local_mkdir(dir, 0755);
	must(mount("view", dir, "tmpfs", 0, ""));
	local_write(text("%s/file", dir).s, slice_from_string(""), 0644);
	must(mount(NULL, dir, NULL, MS_REMOUNT | MS_RDONLY, ""));
}

static void unwritable_files_take_shared_locks(void **state)
{
	struct text program = text("%s/sleep", scratch), view = text("%s/view", scratch);
	struct fs_export *read_only = fs_export_new(view.s, slice_from_string(""));
	pid_t running;

	local_run((const char *[]){ "cp", "/bin/sleep", program.s, NULL });
	running = local_start((const char *[]){ program.s, "60", NULL });
	takes_only_shared_locks(open_node(exported, "sleep"), -ETXTBSY);
	must(kill(running, SIGKILL));
	must(waitpid(running, NULL, 0));

	mount_read_only(view.s);
	takes_only_shared_locks(open_node(read_only, "file"), -EROFS);
	CRED_RAISED_SCOPE();
	must(umount2(view.s, MNT_DETACH));
}

static int set_up(void **state)
{
	struct text path = text("%s/file", scratch);

	unlink(path.s);
	local_write(path.s, slice_from_string(""), 0644);
	local_fd = (int)must(open(path.s, O_RDWR | O_CLOEXEC));
	probe_fd = (int)must(open(path.s, O_RDWR | O_CLOEXEC));
	node = open_node(exported, "file");
	for (size_t i = 0; i < OWNERS; i++)
		get_holder(i);
	return 0;
}

static int tear_down(void **state)
{
	for (size_t i = 0; i < OWNERS; i++)
		lock_holder_put(holders[i]);
	fs_node_put(node);
	close(local_fd);
	close(probe_fd);
	return 0;
}

#define TABLE_TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

/* The file layer is not for the main thread, which keeps its credentials. */
static void *run_all(void *failed)
{
	static const struct CMUnitTest tests[] = {
		TABLE_TEST(agrees_with_the_model),
		TABLE_TEST(many_shared_ranges_survive_an_upgrade),
		TABLE_TEST(waiters_are_woken_once),
		TABLE_TEST(clients_have_limits),
		TABLE_TEST(a_busy_file_parks_others),
		TABLE_TEST(revoking_ends_a_transaction_too),
		TABLE_TEST(shares_agree_with_the_model),
		TABLE_TEST(unwritable_files_take_shared_locks),
	};

	*(int *)failed = cmocka_run_group_tests(tests, NULL, NULL);
	event_base_loopexit(rpc_service_base(), NULL);
	return NULL;
}

int main(void)
{
	static struct text state_dir;
	struct rpc_settings rpc = RPC_DEFAULT_SETTINGS;
	struct nfs_settings nfs = { .state_dir = state_dir.s };
	pthread_t thread;
	int failed = 1;

	scratch = local_scratch();
	state_dir = text("%s/state", scratch);
	sem_init(&woken, 0, 0);
	sem_init(&resumed, 0, 0);
	must(evthread_use_pthreads());
	expect(rpc_start(&rpc, event_base_new()) == 0 && nfs_start(&nfs) == 0, "cannot start");
	exported = fs_export_new(scratch, slice_from_string(""));
	if (pthread_create(&thread, NULL, run_all, &failed) == 0) {
		event_base_loop(rpc_service_base(), EVLOOP_NO_EXIT_ON_EMPTY);
		pthread_join(thread, NULL);
	}
	local_remove_tree(scratch);
	return failed != 0;
}
