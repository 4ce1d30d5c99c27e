/*
 * Requests that come after a LOCK has hung in the kernel.
 *
 * Run: cell check host asan
 * Run: cell full host tsan
 */
#include "tests/hang/sweep.h"
#include "tests/hang/trap.h"

enum {
	MORE_THAN_AN_EXPORTS_THREADS = 40
};

static struct fh sick_file, well_file;

static struct fh file_in(const char *export)
{
	struct fh top = server_mount(server, text("export/%s", export).s);

	local_write(text("%s/file", export).s, TEXT, 0666);
	return v3_walk(client, &top, "file");
}

static void set_stage(void)
{
	trap_release();
	sweep_set_stage();
	sick_file = file_in("sick");
	well_file = file_in("well");
}

/* Each call has a connection of its own, since lockd_start() builds the scratch call. */
static struct call *send_lockd(uint32_t procedure, struct lockd_lock lock)
{
	struct call *call;

	lock.client = connect_from(ALPHA);
	call = lockd_start(procedure, lock);
	call_send(call);
	assert_true(client_flush(lock.client, PATIENCE_MS));
	return call;
}

static uint32_t status_of(struct call *call)
{
	get_opaque(call_finish(call));
	return get_u32(call);
}

static struct call *hang_a_lock(struct lockd_lock lock)
{
	struct call *call;

	trap_arm(server->pid, "sick", "fcntl", 1);
	call = send_lockd(LOCKD_LOCK, lock);
	for (int64_t deadline = clock_ms() + PATIENCE_MS; !trap_caught(); sleep_ms(10))
		expect(clock_ms() < deadline, "the lock does not reach the kernel");
	return call;
}

static void end_the_hang(void)
{
	assert_false(trap_overdue());
	trap_release();
}

static void a_host_with_a_hung_lock_locks_elsewhere(void)
{
	struct call *hung, *calls[MORE_THAN_AN_EXPORTS_THREADS];
	struct lockd_lock lock;

	set_stage();
	hung = hang_a_lock(lockd_process(ALPHA, &sick_file));
	lock = lockd_process(ALPHA, &well_file);
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		calls[i] = send_lockd(LOCKD_LOCK, lockd_part(lock, i, 1));
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		assert_int_equal(status_of(calls[i]), LCK_GRANTED);
	assert_ok(v3_getattr(connect_from(BETA), &well_file, NULL));
	end_the_hang();
	assert_int_equal(status_of(hung), LCK_GRANTED);
}

static void locks_behind_a_hung_one_hold_no_threads(void)
{
	struct call *calls[MORE_THAN_AN_EXPORTS_THREADS];

	set_stage();
	hang_a_lock(lockd_part(lockd_process(ALPHA, &sick_file), 1000, 1));
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		calls[i] =
			send_lockd(LOCKD_LOCK, lockd_part(lockd_process(ALPHA, &sick_file), i, 1));
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		assert_int_equal(status_of(calls[i]), LCK_GRACE);
	assert_ok(v3_getattr(connect_from(BETA), &sick_file, NULL));
	end_the_hang();
}

static void a_restart_ends_a_lock_that_is_under_way(void)
{
	struct lockd_lock lock, rival;
	struct call *hung;

	set_stage();
	lock = lockd_process(ALPHA, &sick_file);
	rival = lockd_process(BETA, &sick_file);
	hung = hang_a_lock(lock);
	statd_notify(lock.client, "client", lock.state + 2);
	end_the_hang();
	assert_int_not_equal(status_of(hung), LCK_GRANTED);
	assert_lockd(LOCK, rival, GRANTED);
}

static void a_stateid_of_the_hung_file_can_be_freed(void)
{
	struct session *session;
	struct v4_file file = { 0 };
	struct call *call;

	set_stage();
	session = log_in_from(BETA, 1);
	assert_ok(v4_open(session, &sick_file, NULL, &file));
	assert_ok(v4_lock(&file, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
	assert_ok(v4_unlock(&file, WHOLE_FILE));
	hang_a_lock(lockd_process(ALPHA, &sick_file));
	call = v4_sequence(call_scratch(session->client), session, 0, false);
	put_stateid(v4_op(call, OP_FREE_STATEID), &file.lock_stateid);
	assert_ok(v4_run(call, OP_FREE_STATEID));
	end_the_hang();
}

static const struct wire_test tests[] = {
	WIRE_TEST(a_host_with_a_hung_lock_locks_elsewhere, .fresh = true),
	WIRE_TEST(locks_behind_a_hung_one_hold_no_threads, .fresh = true),
	WIRE_TEST(a_restart_ends_a_lock_that_is_under_way, .fresh = true),
	WIRE_TEST(a_stateid_of_the_hung_file_can_be_freed, .fresh = true),
};

int main(int argc, char **argv)
{
	trap_install();
	return wire_main(tests, ARRAY_SIZE(tests), argv[1]);
}
