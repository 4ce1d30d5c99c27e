/*
 * Reclaims under the records that `rnfsctl takeover` makes from the kernel server's.
 *
 * Run: cell check host asan TRANSPORT=tcp
 */
#include <sodium.h>
#include <sys/wait.h>
#include <unistd.h>

#include "nfs/base/statedir.h"
#include "nfs/fs/handle/handle.h"
#include "nfs/nlm/nlm.h"
#include "nfs/nlm/nsm.h"
#include "nfs/state/records.h"
#include "nfs/v4/state/record_import.h"
#include "rpc/util/table.h"
#include "tests/client/delegation.h"
#include "tests/side/nlm.h"

enum {
	KERNELS_STATE = 41,
};

static int write_records(void)
{
	uint32_t state = KERNELS_STATE;
	union net_addr alpha;
	struct text path = server_path(server, "state");

	addr_parse(host_address(ALPHA), &alpha);
	tables_start();
	if (sodium_init() < 0 || statedir_open(path.s) || records_start())
		return -1;
	fs_handle_set_key(server_identity.handle_key);
	return records_remove_clients() || nlm_record_import(&alpha) || nsm_raise_state(&state) ||
	       nfs4_record_import(bytes_of("Linux NFSv4.2 one"), false, XPRTSEC_NONE) ||
	       nfs4_record_import(bytes_of("of any version"), false, XPRTSEC_NONE) ||
	       nfs4_record_import(bytes_of("with a principal"), true, XPRTSEC_NONE) ||
	       records_flush();
}

/* The state directory stays locked for as long as the process that opened it lives. */
static void restart_with_imported_records(void)
{
	int status;
	pid_t pid;

	server_stop(server);
	pid = must(fork());
	if (pid == 0)
		_exit(write_records() != 0);
	must(waitpid(pid, &status, 0));
	assert_int_equal(status, 0);
	start_again();
}

static uint32_t reclaim_as(const char *name, uint32_t minor, const struct fh *fh)
{
	struct session *session = test_memory(sizeof(*session));
	struct v4_file file = { .reclaim = true };

	assert_ok(v4_try_login(session, connect_another(), minor, name));
	return v4_open(session, fh, NULL, &file) ?: v4_lock(&file, LOCK_SHARED, WHOLE_FILE, NULL);
}

static void only_recorded_names_reclaim(void)
{
	const struct fh *fh = make_file("file", TEXT, 0666);

	restart_with_imported_records();
	assert_ok(reclaim_as("Linux NFSv4.2 one", 2, fh));
	assert_ok(reclaim_as("of any version", 0, fh));
	assert_ok(reclaim_as("of any version", 1, fh));
	assert_int_equal(reclaim_as("with a principal", 1, fh), ST_RECLAIM_BAD);
	assert_int_equal(reclaim_as("a stranger", 1, fh), ST_RECLAIM_BAD);
}

static void only_a_recorded_address_reclaims_and_it_is_told_to(void)
{
	const struct fh *fh = make_file("file", TEXT, 0666);
	struct lockd_lock recorded, stranger;

	peers_reset();
	restart_with_imported_records();
	assert_int_equal(peers_await(PROGRAM_NSM, NSM_NOTIFY).status, KERNELS_STATE + 2);
	recorded = lockd_process(ALPHA, fh);
	stranger = lockd_process(BETA, fh);
	assert_lockd(LOCK, stranger, GRACE);
	recorded.reclaim = stranger.reclaim = true;
	assert_lockd(LOCK, stranger, DENIED);
	assert_lockd(LOCK, recorded, GRANTED);
	/* The host may have more to reclaim, and a crash must not cost it what it has. */
	stranger.reclaim = false;
	stranger.fh = make_file("other", TEXT, 0666);
	assert_lockd(LOCK, stranger, GRACE);
	server_kill(server);
	start_again();
	recorded.client = connect_from(ALPHA);
	assert_lockd(LOCK, recorded, GRANTED);
}

/* As Linux does, the client reclaims only the delegation, and sends the lock when it returns that.
 */
static void a_lock_under_a_delegation_comes_back_during_grace(void)
{
	const struct fh *fh = make_file("file", TEXT, 0666);
	struct delegation held = { .file.reclaim = true, .type = WRITE_DELEGATION };
	struct session *session = test_memory(sizeof(*session));

	restart_with_imported_records();
	assert_ok(v4_try_login(session, connect_another(), 2, "Linux NFSv4.2 one"));
	assert_ok(v4_open_delegated(session, fh, NULL, &held));
	assert_int_equal(held.type, WRITE_DELEGATION);
	assert_ok(v4_reclaim_complete(session));
	held.file.reclaim = false;
	assert_ok(v4_lock(&held.file, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
	assert_ok(v4_return_delegation(&held));
	assert_int_equal(v4_lock(&held.file, LOCK_EXCLUSIVE, WHOLE_FILE, NULL), ST_GRACE);
}

static const struct wire_test tests[] = {
	WIRE_TEST(only_recorded_names_reclaim, .settings = "grace = 60;", .fresh = true),
	WIRE_TEST(a_lock_under_a_delegation_comes_back_during_grace, .settings = "grace = 60;",
		  .fresh = true),
	WIRE_TEST(only_a_recorded_address_reclaims_and_it_is_told_to, .settings = "grace = 60;",
		  .fresh = true),
};

WIRE_MAIN(tests)
