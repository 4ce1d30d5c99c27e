/*
 * Crashes without a guest: the power of loop devices is cut, or the daemon is killed. The export
 * and the state directory have a disk each, so that neither's syncs serve the other.
 *
 * DISK_FS is the file system (ext4), CUTS and KILLS are the numbers of rounds, and SEED varies
 * them.
 *
 * Run: cell check host asan
 * Run: cell full host plain DISK_FS=xfs
 * Run: cell full host plain DAEMON=container
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "tests/client/test.h"
#include "tests/crash/disk.h"
#include "tests/crash/syncs.h"
#include "tests/crash/workload.h"

enum {
	MAX_STEPS = 60, /* in a round */
	MAX_DELAY_US = 10000,
	ENDLESS = 1000000,
};

static struct server *server;
static struct disk export, state;
static struct workload *workload;
static uint64_t seed;

static uint64_t rounds(const char *variable)
{
	return strtoull(getenv(variable) ?: "10", NULL, 10);
}

/* Returns the audit's complaint. */
static const char *start(void)
{
	if (!server->pid)
		server_start(server);
	workload_close(workload);
	workload = workload_open(server, export.dir.s, server_path(server, "journal").s,
				 random_next(&seed));
	return workload->complaint.s;
}

static const char *cut_power_and_start(void)
{
	disk_cut_power(&export);
	disk_cut_power(&state);
	server_kill(server);
	disk_restore_power(&export);
	disk_restore_power(&state);
	return start();
}

static void run_some(void)
{
	assert_int_equal(workload_run(workload, random_below(&seed, MAX_STEPS)), ST_OK);
}

static int make_disks(void **unused)
{
	const char *type = getenv("DISK_FS") ?: "ext4";
	/* A commit by the clock would hide a missing sync. */
	const char *options = strcmp(type, "ext4") == 0 ? "commit=300" : NULL;

	server = server_new();
	server_set_settings(server, WORKLOAD_SETTINGS);
	disk_make(&export, type, options, server_path(server, "export").s);
	disk_make(&state, type, options, server_path(server, "state").s);
	return 0;
}

static int set_up(void **unused)
{
	make_disks(NULL);
	start();
	return 0;
}

static int tear_down(void **unused)
{
	unlink(SKIP_SYNCS);
	workload_close(workload);
	workload = NULL;
	if (server->pid)
		server_stop(server);
	disk_free(&export);
	disk_free(&state);
	server_free(server);
	return 0;
}

/* Random steps, until @step can be the last. Returns its status. */
static uint32_t end_with(const struct step *step, enum dialect dialect, void (*before_call)(void))
{
	uint32_t status;

	do {
		assert_int_equal(workload_run(workload, 1), ST_OK);
		workload->before_call = before_call;
		status = workload_step(workload, step, dialect);
		workload->before_call = NULL;
	} while (status == STEP_IMPOSSIBLE);
	return status;
}

static void for_each_step(void (*try)(const struct step *step, enum dialect dialect))
{
	for (size_t i = 0; i < workload_nsteps; i++) {
		if (workload_steps[i].dialects & 1U << DIALECT_3)
			try(&workload_steps[i], DIALECT_3);
		try(&workload_steps[i], DIALECT_4_2);
	}
}

static void cut_after(const struct step *step, enum dialect dialect)
{
	assert_int_equal(end_with(step, dialect, NULL), ST_OK);
	expect(!*cut_power_and_start(), "after \"%s\": %s", step->name, workload->complaint.s);
}

static void each_step_is_stable_when_it_is_answered(void **unused)
{
	for_each_step(cut_after);
}

static void cut_export(void)
{
	disk_cut_power(&export);
}

static void cut_before(const struct step *step, enum dialect dialect)
{
	uint32_t status;

	if (step->promise != PROMISES_FILES)
		return;
	status = end_with(step, dialect, cut_export);
	expect(status == ST_IO, "\"%s\" on a dead disk: status %u", step->name, status);
	expect(!*cut_power_and_start(), "after \"%s\": %s", step->name, workload->complaint.s);
}

static void each_step_fails_on_a_dead_disk(void **unused)
{
	for_each_step(cut_before);
}

static void skip_syncs(void)
{
	local_write(SKIP_SYNCS, slice_from_string(""), 0644);
}

static void cheat(const struct step *step, enum dialect dialect)
{
	if (step->promise == PROMISES_NOTHING || dialect == DIALECT_3)
		return;
	assert_int_equal(end_with(step, dialect, skip_syncs), ST_OK);
	unlink(SKIP_SYNCS);
	expect(*cut_power_and_start(), "\"%s\" passes without its sync", step->name);
	printf("# %s: %s\n", step->name, workload->complaint.s);
	tear_down(NULL);
	set_up(NULL);
}

/* This tests the test. */
static void any_step_without_its_sync_is_found_out(void **unused)
{
	for_each_step(cheat);
}

static void the_key_is_stable_before_the_first_reply(void **unused)
{
	start();
	assert_string_equal(cut_power_and_start(), "");
}

static void a_key_without_its_sync_is_found_out(void **unused)
{
	skip_syncs();
	server_start(server);
	unlink(SKIP_SYNCS);
	start();
	assert_string_not_equal(cut_power_and_start(), "");
}

static void *cut_export_soon(void *unused)
{
	usleep(random_below(&seed, MAX_DELAY_US));
	cut_export();
	return NULL;
}

/* The daemon outlives its disk, so each success that it reports after the cut is checked too. */
static void a_cut_in_mid_call_loses_nothing(void **unused)
{
	for (uint64_t round = rounds("CUTS"); round > 0; round--) {
		pthread_t cutter;
		uint32_t status;

		run_some();
		assert_int_equal(pthread_create(&cutter, NULL, cut_export_soon, NULL), 0);
		status = workload_run(workload, ENDLESS);
		pthread_join(cutter, NULL);
		expect(status == ST_IO || status == ST_ROFS, "a dead disk gives status %u", status);
		assert_string_equal(cut_power_and_start(), "");
	}
	printf("# %ju cuts, %u steps\n", (uintmax_t)rounds("CUTS"), workload->ledger.answered);
}

/* The client is a process too, and dies just before the daemon, with a call in flight. */
static void kill_9_loses_nothing(void **unused)
{
	for (uint64_t round = rounds("KILLS"); round > 0; round--) {
		pid_t runner;
		int status;

		run_some();
		runner = must(fork());
		if (runner == 0) {
			setenv("CMOCKA_TEST_ABORT", "1", 1);
			workload_run(workload, ENDLESS);
			_exit(EXIT_FAILURE);
		}
		usleep(random_below(&seed, MAX_DELAY_US));
		must(kill(runner, SIGKILL));
		server_kill(server);
		must(waitpid(runner, &status, 0));
		expect(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL, "the workload failed");
		assert_string_equal(start(), "");
	}
	printf("# %ju kills, %u steps\n", (uintmax_t)rounds("KILLS"), workload->ledger.answered);
}

#define TEST(function, set_up) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		TEST(each_step_is_stable_when_it_is_answered, set_up),
		TEST(each_step_fails_on_a_dead_disk, set_up),
		TEST(any_step_without_its_sync_is_found_out, set_up),
		TEST(the_key_is_stable_before_the_first_reply, make_disks),
		TEST(a_key_without_its_sync_is_found_out, make_disks),
		TEST(a_cut_in_mid_call_loses_nothing, set_up),
		TEST(kill_9_loses_nothing, set_up),
	};

	setvbuf(stdout, NULL, _IOLBF, 0);
	seed = random_seed();
	syncs_preload();
	cmocka_set_test_filter(argv[1]);
	return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
