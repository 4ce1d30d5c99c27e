/*
 * NFSv4 clients: who may end one, how its state ends with its lease, and what a hung file holds up.
 *
 * Run: cell check host asan TRANSPORT=tcp
 * Run: cell full host asan TRANSPORT=tcp FORCE_DEFER=1
 * Run: cell full host tsan TRANSPORT=tcp
 */
#include <sys/mount.h>
#include <sys/sysmacros.h>

#include "tests/faults/rig.h"

#define SHORT_LEASE .settings = "lease = 2;"

enum {
	ST_SYMLINK = 10029,
	REBOOTED = 2, /* a verifier that no login uses */
};

static struct client *connect_from_high_port(enum host host)
{
	struct client_options options = options_from(host);

	options.unreserved = true;
	return connect_with(options);
}

static struct v4_file *locked_file(uint32_t minor)
{
	struct v4_file *file = open4(log_in(minor), "file");

	assert_ok(v4_lock(file, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
	return file;
}

static bool can_lock_locally(const char *path)
{
	int fd = (int)must(open(path, O_RDWR | O_CLOEXEC));
	bool granted = fcntl(fd, F_SETLK, &(struct flock){ .l_type = F_WRLCK }) == 0;

	close(fd);
	return granted;
}

static struct call *start_alone(const struct session *session, enum v4_op op)
{
	return v4_op(v4_start(call_scratch(session->client), session->minor), op);
}

/* The first half of a login, as a client of that name would make after a reboot. */
static uint32_t claim_name(const struct session *session)
{
	enum v4_op op = session->minor ? OP_EXCHANGE_ID : OP_SETCLIENTID;
	struct call *call = start_alone(session, op);

	put_u64(call, REBOOTED);
	put_string(call, session->owner);
	for (int i = session->minor ? 3 : 4; i > 0; i--)
		put_u32(call, 0); /* no flags, protection or implementation; or no callback */
	return v4_run(call, op);
}

static void assert_cannot_touch(const struct session *victim, struct client *intruder)
{
	struct session copy = *victim, scratch;
	struct call *call;

	copy.client = intruder;
	assert_int_equal(claim_name(&copy), ST_CLID_INUSE);
	assert_int_equal(v4_try_login(&scratch, intruder, victim->minor, victim->owner),
			 ST_CLID_INUSE);
	if (victim->minor == 0)
		return;
	assert_int_equal(v4_create_session(&copy, 1, AUTH_NONE), ST_CLID_INUSE);
	assert_int_equal(v4_create_session(&copy, 2, AUTH_NONE), ST_CLID_INUSE);
	put_fixed(call = start_alone(&copy, OP_DESTROY_SESSION), copy.id, V4_ID_SIZE);
	assert_int_equal(v4_run(call, OP_DESTROY_SESSION), ST_WRONG_CRED);
	put_u64(call = start_alone(&copy, OP_DESTROY_CLIENTID), copy.clientid);
	assert_int_equal(v4_run(call, OP_DESTROY_CLIENTID), ST_WRONG_CRED);
}

static void export_to_alpha(void)
{
	use_exports(text("$D/export %s(rw,insecure,no_root_squash)\n", host_address(ALPHA)).s);
}

static void a_host_that_no_export_admits_touches_no_client(void)
{
	export_to_alpha();
	for (uint32_t minor = 0; minor <= 1; minor++) {
		struct v4_file *file = locked_file(minor);
		struct session stranger = *file->session;

		stranger.client = connect_from(BETA);
		assert_cannot_touch(file->session, stranger.client);
		if (minor == 0)
			assert_int_equal(v4_renew(&stranger), ST_ACCES);
		else
			assert_int_equal(v4_bind(&stranger), ST_WRONG_CRED);
		assert_false(can_lock_locally("file"));
		assert_ok(v4_close(file));
	}
	assert_true(server_logged(server, "unmatched host"));
}

static void a_high_port_touches_no_client_of_a_low_one(void)
{
	export_to_alpha();
	for (uint32_t minor = 0; minor <= 1; minor++) {
		struct v4_file *file = locked_file(minor);

		assert_cannot_touch(file->session, connect_from_high_port(ALPHA));
		assert_false(can_lock_locally("file"));
		assert_ok(v4_close(file));
	}
	assert_true(server_logged(server, "illegal port"));
}

static void a_host_that_is_no_longer_admitted_can_unmount(void)
{
	struct session *session = log_in_from(BETA, 1);

	export_to_alpha();
	assert_ok(v4_logout(session));
}

/* Neither by saying that the client has nothing to reclaim, nor by holding on to its name. */
static void a_stranger_cannot_spoil_a_reclaim(void)
{
	struct v4_file *file = locked_file(1);
	struct text owner = text("%s", file->session->owner);
	struct session stranger;

	export_to_alpha();
	for (int high_port = 0; high_port <= 1; high_port++) {
		struct client *intruder;

		server_kill(server);
		start_again();
		intruder = high_port ? connect_from_high_port(ALPHA) : connect_from(BETA);
		intruder->cred = cred_sys(STRANGER, STRANGER);
		v4_login(&stranger, intruder, 1, owner.s);
		assert_ok(v4_try_login(file->session, connect_from(ALPHA), 1, owner.s));
		file->reclaim = true;
		assert_ok(v4_open(file->session, &file->fh, NULL, file));
	}
}

static void assert_lock_ends_with_the_lease(uint32_t minor)
{
	struct session *session = log_in(minor);
	struct v4_file file = { 0 };

	local_write("dir/file", TEXT, 0666);
	assert_ok(v4_open(session, handle4(session, "dir"), "file", &file));
	assert_ok(v4_lock(&file, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
	assert_false(can_lock_locally("dir/file"));
	AWAIT(can_lock_locally("dir/file"));
	assert_int_equal(v4_renew(session), minor ? ST_BADSESSION : ST_EXPIRED);
}

static void a_dead_clients_lock_gives_way_to_a_local_process(void)
{
	local_mkdir("dir", 0755);
	assert_lock_ends_with_the_lease(0);
}

static void a_dead_clients_lock_gives_way_on_btrfs(void)
{
	struct text image = server_path(server, "btrfs.img");

	local_mkdir("dir", 0755);
	local_run((const char *[]){ "truncate", "-s", "128M", image.s, NULL });
	local_run((const char *[]){ "mkfs.btrfs", "-q", image.s, NULL });
	local_run((const char *[]){ "mount", "-o", "loop", image.s, "dir", NULL });
	use_exports("$D/export *(rw,no_root_squash,crossmnt)\n");
	assert_lock_ends_with_the_lease(1);
	must(umount2("dir", MNT_DETACH));
}

/* Linux answers this error by looking the name up, and answers WRONG_TYPE with EIO. */
static void a_special_file_is_left_for_the_client_to_open(void)
{
	must(mkfifo("fifo", 0666));
	must(mknod("null", S_IFCHR | 0666, makedev(1, 3)));
	for (uint32_t minor = 0; minor <= 2; minor++) {
		struct session *session = log_in(minor);

		for (int create = 0; create <= 1; create++) {
			assert_int_equal(v4_open(session, &root, "fifo",
						 &(struct v4_file){ .create = create }),
					 ST_SYMLINK);
			assert_int_equal(v4_open(session, &root, "null",
						 &(struct v4_file){ .create = create }),
					 ST_SYMLINK);
		}
	}
}

static struct call *send_first_lock(struct v4_file *file)
{
	struct call *call = v4_sequence(call_new(file->session->client), file->session, 1, false);

	put_u32(v4_op(v4_put_fh(call, &file->fh), OP_LOCK), LOCK_SHARED);
	put_u32(call, false); /* not a reclaim */
	put_u64(call, 0);
	put_u64(call, UINT64_MAX);
	put_u32(call, true); /* a new lock owner */
	put_u32(call, 0);
	put_stateid(call, &file->stateid);
	put_u32(call, 0);
	put_u64(call, file->session->clientid);
	put_string(call, "hung");
	rig_send(call);
	return call;
}

static uint32_t free_stateid(struct session *session, const struct stateid *stateid)
{
	struct call *call = v4_sequence(call_scratch(session->client), session, 0, false);

	put_stateid(v4_op(call, OP_FREE_STATEID), stateid);
	return v4_run(call, OP_FREE_STATEID);
}

static struct v4_file *open_gatefs_file(void)
{
	struct v4_file *file = test_memory(sizeof(*file));
	struct session *session = log_in(1);

	assert_ok(v4_open(session, handle4(session, "slow"), "file", file));
	return file;
}

/* A new lock owner needs a descriptor of its own, and the open that makes it hangs. */
static void a_hung_lock_holds_up_no_other_client_nor_the_reaper(void)
{
	struct v4_file *hung, *freeing, *dying, *healthy;
	struct call *lock;

	mount_here("gatefs", "slow", NULL);
	use_exports("$D/export *(rw,no_root_squash)\n$D/export/slow *(rw,no_root_squash,fsid=7)\n");
	hung = open_gatefs_file();
	freeing = open_gatefs_file();
	assert_ok(v4_lock(freeing, LOCK_SHARED, WHOLE_FILE, NULL));
	assert_ok(v4_unlock(freeing, WHOLE_FILE));
	dying = open_gatefs_file();
	assert_ok(v4_lock(dying, LOCK_SHARED, WHOLE_FILE, NULL));
	assert_ok(v4_lock(open4(dying->session, "file"), LOCK_EXCLUSIVE, WHOLE_FILE, NULL));

	gate_shut(GATE_OPEN);
	lock = send_first_lock(hung);
	gate_await_waiter(GATE_OPEN);
	assert_ok(free_stateid(freeing->session, &freeing->lock_stateid));
	healthy = open4(freeing->session, "other");
	assert_ok(v4_lock(healthy, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
	assert_ok(v4_lock(open4(hung->session, "third"), LOCK_EXCLUSIVE, WHOLE_FILE, NULL));

	/* The reaper gets past a client with a lock on the hung file, and goes on to the next. */
	AWAIT(can_lock_locally("file"));
	AWAIT(can_lock_locally("other"));
	gate_open(GATE_OPEN);
	assert_ok(v4_first(lock, OP_LOCK));
}

static const struct wire_test tests[] = {
	WIRE_TEST(a_host_that_no_export_admits_touches_no_client),
	WIRE_TEST(a_high_port_touches_no_client_of_a_low_one),
	WIRE_TEST(a_host_that_is_no_longer_admitted_can_unmount),
	WIRE_TEST(a_special_file_is_left_for_the_client_to_open, .real_root = true),
	WIRE_TEST(a_stranger_cannot_spoil_a_reclaim, .fresh = true),
	WIRE_TEST(a_dead_clients_lock_gives_way_to_a_local_process, SHORT_LEASE),
	WIRE_TEST(a_dead_clients_lock_gives_way_on_btrfs, SHORT_LEASE, .fresh = true,
		  .real_root = true),
	WIRE_TEST(a_hung_lock_holds_up_no_other_client_nor_the_reaper, SHORT_LEASE, .fresh = true),
};

WIRE_MAIN(tests)
