/*
 * `kill -9` of either process, before each message of a hand-over. Afterwards one server has the
 * client's lock, or else none runs, and the client reclaims it from the next.
 *
 * Run: cell check host plain
 */
#include <sys/prctl.h>
#include <sys/wait.h>

#include "tests/upgrade/rig.h"

enum {
	LEAST_STEPS = 10
};

static bool port_is_closed(void)
{
	struct client_options options = server_nfs_options(server);
	struct client *probe = client_try_open(&options);

	client_close(probe);
	return !probe;
}

/* Every process that is left is a child of this one. */
static void reap_all(void)
{
	while (wait(NULL) > 0)
		continue;
	server->pid = 0;
	assert_true(port_is_closed());
}

static void reclaim(struct v4_file *file)
{
	struct session *session = file->session;
	struct text owner = text("%s", session->owner);
	struct fh fh = file->fh;

	start_again();
	client_reconnect(session->client);
	assert_ok(v4_try_login(session, session->client, 1, owner.s));
	*file = (struct v4_file){ .reclaim = true };
	assert_ok(v4_open(session, &fh, NULL, file));
	assert_ok(v4_lock(file, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
	assert_ok(v4_reclaim_complete(session));
}

static void start_doomed(const char *variable, unsigned int step)
{
	server_stop(server);
	local_remove_tree(server_path(server, "state").s);
	setenv("LD_PRELOAD", text("%s/tests/upgrade/steps.so", server->build).s, true);
	setenv(variable, text("%u", step).s, true);
	start_again();
	unsetenv("LD_PRELOAD");
	unsetenv(variable);
}

/* Returns false once @step lies past the end of the hand-over. */
static bool survives(const char *variable, unsigned int step, unsigned int *recoveries)
{
	struct v4_file *file;
	bool upgraded, gone_on;

	start_doomed(variable, step);
	file = locked_file(1, "file");
	assert_ok(v4_write(file, step * TEXT.len, TEXT));
	upgraded = try_upgrade();
	gone_on = local_mentions(server_path(server, "answer").s, "goes on serving");
	if (upgraded || gone_on) {
		assert_true(gone_on != upgraded);
		assert_no_grace();
	} else {
		reap_all();
		reclaim(file);
		++*recoveries;
	}
	assert_false(is_unlocked("file"));
	assert_int_equal(local_stat("file").st_size, (step + 1) * TEXT.len);
	assert_ok(v4_close(file));
	must(unlink("file"));
	return !upgraded;
}

static void kill_at_each_step(const char *variable, unsigned int most_recoveries)
{
	unsigned int step = 1, recoveries = 0;

	must(prctl(PR_SET_CHILD_SUBREAPER, 1));
	while (survives(variable, step, &recoveries))
		step++;
	print_message("%u steps, of which %u needed a recovery\n", step - 1, recoveries);
	assert_true(step > LEAST_STEPS);
	assert_in_range(recoveries, 1, most_recoveries);
}

static void the_predecessor_is_killed(void)
{
	kill_at_each_step("KILL_PREDECESSOR_AT", UINT_MAX);
}

/* Only from its wait for the commit on can the successor take the service with it. */
static void the_successor_is_killed(void)
{
	kill_at_each_step("KILL_SUCCESSOR_AT", 4);
}

static const struct wire_test tests[] = {
	WIRE_TEST(the_predecessor_is_killed, .fresh = true),
	WIRE_TEST(the_successor_is_killed, .fresh = true),
};

WIRE_MAIN(tests)
