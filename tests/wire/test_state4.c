/*
 * NFSv4 state: locks, leases, limits, and recovery from a restart.
 *
 * Run: cell full host plain DAEMON=user EXPORT_FS=overlay
 * Run: wire_cells tcp
 */
#include <sys/wait.h>

#include "tests/harness/harness.h"

#define SHORT_LEASE .settings = "lease = 2; grace = 2;"
#define LONG_GRACE  .settings = "lease = 600; grace = 600;", .fresh = true

enum {
	LEASE_MS = 2000,
	STATE_LIMIT = 64,
	OPEN_RESULT_MAY_NOTIFY_LOCK = 0x20,
};

static struct v4_range range(uint64_t offset, uint64_t length)
{
	return (struct v4_range){ offset, length };
}

/* Whether this process gets the POSIX lock. */
static bool lock_locally(int fd, short type, off_t start, off_t len)
{
	return fcntl(fd, F_SETLK, &(struct flock){ type, SEEK_SET, start, len, 0 }) == 0;
}

static void local_processes_see_a_clients_locks(void)
{
	for (uint32_t minor = 0; minor <= 2; minor++) {
		struct v4_file *file = open4(log_in(minor), "file");
		int fd = must(open("file", O_RDWR));

		assert_ok(v4_lock(file, LOCK_EXCLUSIVE, range(100, 100), NULL));
		assert_ok(v4_lock(file, LOCK_SHARED, range(300, UINT64_MAX), NULL));
		assert_false(lock_locally(fd, F_RDLCK, 199, 1));
		assert_false(lock_locally(fd, F_WRLCK, INT64_MAX - 1, 1));
		assert_true(lock_locally(fd, F_WRLCK, 200, 100));
		assert_true(lock_locally(fd, F_RDLCK, 300, 0));

		assert_ok(v4_unlock(file, range(150, 10)));
		assert_true(lock_locally(fd, F_WRLCK, 150, 10));
		assert_false(lock_locally(fd, F_WRLCK, 149, 1));
		assert_ok(v4_unlock(file, WHOLE_FILE));
		assert_true(lock_locally(fd, F_WRLCK, 0, 0));
		assert_ok(v4_close(file));
		close(fd);
	}
}

static void clients_see_local_locks(void)
{
	struct v4_file *file = open4(log_in(1), "file");
	int fd = must(open("file", O_RDWR));
	struct v4_range holder;

	assert_true(lock_locally(fd, F_RDLCK, 10, 20));
	assert_int_equal(v4_test_lock(file, LOCK_EXCLUSIVE, WHOLE_FILE, &holder), ST_DENIED);
	assert_true(holder.offset == 10 && holder.length == 20);
	assert_int_equal(v4_lock(file, LOCK_EXCLUSIVE, range(29, 5), &holder), ST_DENIED);
	assert_true(holder.offset == 10 && holder.length == 20);
	assert_ok(v4_lock(file, LOCK_SHARED, WHOLE_FILE, NULL));
	close(fd);
	assert_ok(v4_lock(file, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
}

static void assert_notified(struct v4_file *waiter)
{
	struct call *callback = v4_await_callback(waiter->session, CB_NOTIFY_LOCK, PATIENCE_MS);
	struct fh fh;

	assert_non_null(callback);
	get_fh(callback, &fh);
	assert_true(fh_equal(&fh, &waiter->fh));
	assert_int_equal(get_u64(callback), waiter->session->clientid);
	assert_bytes_equal(get_opaque(callback), slice_make(&waiter->owner, sizeof(waiter->owner)));
	get_end(callback);
}

static void a_lock_waiter_is_called_back(void)
{
	struct v4_file *holder = open4(log_in(0), "file"), *waiter = open4(log_in(1), "file");

	assert_true(waiter->result_flags & OPEN_RESULT_MAY_NOTIFY_LOCK);
	/* The second round needs the backchannel's slot again, and the third a new connection. */
	for (int round = 0; round < 3; round++) {
		if (round == 2) {
			client_reconnect(waiter->session->client);
			assert_ok(v4_bind(waiter->session));
		}
		assert_ok(v4_lock(holder, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
		assert_int_equal(v4_lock(waiter, LOCK_EXCLUSIVE_WAIT, range(5, 5), NULL),
				 ST_DENIED);
		assert_null(v4_await_callback(waiter->session, CB_NOTIFY_LOCK, SILENCE_MS));
		assert_ok(v4_unlock(holder, WHOLE_FILE));
		assert_notified(waiter);
		assert_ok(v4_lock(waiter, LOCK_EXCLUSIVE_WAIT, range(5, 5), NULL));
		assert_ok(v4_unlock(waiter, WHOLE_FILE));
	}
}

static void a_waiter_that_has_gone_delays_nobody(void)
{
	struct v4_file *holder = open4(log_in(1), "file"), *waiter = open4(log_in(1), "file");

	assert_ok(v4_lock(holder, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
	assert_int_equal(v4_lock(waiter, LOCK_EXCLUSIVE_WAIT, WHOLE_FILE, NULL), ST_DENIED);
	client_disconnect(waiter->session->client);
	assert_ok(v4_unlock(holder, WHOLE_FILE));
	assert_ok(v4_lock(holder, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
	server_await_stat(server, "requests", 0, 0);
}

static void an_open_file_outlasts_its_name(void)
{
	struct v4_file *file = open4(log_in(1), "file");

	must(unlink("file"));
	assert_ok(v4_write(file, 0, TEXT));
	assert_ok(v4_close(file));
	assert_int_equal(v3_getattr(client, &file->fh, NULL), ST_STALE);
}

static void a_stateid_serves_only_its_client_and_file(void)
{
	struct session *session = log_in(1);
	struct v4_file *file = open4(session, "file"), thief = *file,
		       *other = open4(session, "other");

	thief.session = log_in_from(BETA, 1);
	assert_int_equal(v4_write(&thief, 0, TEXT), ST_BAD_STATEID);
	other->stateid = file->stateid;
	assert_int_equal(v4_write(other, 0, TEXT), ST_BAD_STATEID);
	export_to("*(ro)");
	assert_int_equal(v4_write(file, 0, TEXT), ST_ROFS);
	assert_true(local_stat("file").st_size == 0 && local_stat("other").st_size == 0);
}

static struct v4_file *locked_file(uint32_t minor, const char *name)
{
	struct v4_file *file = open4(log_in(minor), name);

	assert_ok(v4_lock(file, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
	return file;
}

/* The server may take a moment to clear away the state that is in the way. */
static uint32_t lock_patiently(struct v4_file *file)
{
	int64_t deadline = clock_ms() + PATIENCE_MS;
	uint32_t status;

	while ((status = v4_lock(file, LOCK_EXCLUSIVE, WHOLE_FILE, NULL)) == ST_DELAY &&
	       clock_ms() < deadline)
		sleep_ms(10);
	return status;
}

static struct v4_file *reserved_file(uint32_t minor, const char *name)
{
	struct v4_file *file = test_memory(sizeof(*file));

	*file = (struct v4_file){ .create = true, .deny = SHARE_BOTH };
	assert_ok(v4_open(log_in(minor), &root, name, file));
	return file;
}

static void a_silent_client_keeps_its_opens_until_they_conflict(void)
{
	struct v4_file *unwanted[2], *wanted[2], *locked[2];

	for (uint32_t minor = 0; minor < 2; minor++) {
		unwanted[minor] = reserved_file(minor, text("unwanted%u", minor).s);
		wanted[minor] = reserved_file(minor, text("wanted%u", minor).s);
		locked[minor] = locked_file(minor, text("locked%u", minor).s);
	}
	sleep_ms(5 * LEASE_MS / 2);
	for (uint32_t minor = 0; minor < 2; minor++) {
		struct v4_file *rival = open4(log_in(1), text("wanted%u", minor).s);

		assert_int_not_equal(v4_write(wanted[minor], 0, TEXT), ST_OK);
		assert_ok(lock_patiently(open4(rival->session, text("locked%u", minor).s)));
		assert_int_not_equal(v4_write(locked[minor], 0, TEXT), ST_OK);

		assert_ok(v4_write(unwanted[minor], 0, TEXT));
		assert_int_equal(v4_open(rival->session, &root, text("unwanted%u", minor).s,
					 &(struct v4_file){ 0 }),
				 ST_SHARE_DENIED);
	}
}

static void a_silent_client_yields_to_a_waiting_local_process(void)
{
	struct v4_file *silent = locked_file(1, "file");
	pid_t waiter = must(fork());
	int status;

	if (waiter == 0) {
		alarm(PATIENCE_MS / 1000);
		_exit(fcntl(open("file", O_RDWR), F_SETLKW, &(struct flock){ .l_type = F_WRLCK }));
	}
	must(waitpid(waiter, &status, 0));
	assert_int_equal(status, 0);
	assert_int_not_equal(v4_write(silent, 0, TEXT), ST_OK);
}

static uint32_t try_open(struct session *session, const char *name)
{
	return v4_open(session, handle4(session, ""), name, &(struct v4_file){ .create = true });
}

static void one_clients_state_is_limited(void)
{
	for (uint32_t minor = 0; minor < 2; minor++) {
		const uint32_t refusal = minor ? ST_NOSPC : ST_RESOURCE;
		struct session *greedy = log_in(minor);
		struct v4_file *first = open4(greedy, "first");
		uint32_t status = ST_OK;
		int opens;

		for (opens = 1; opens <= STATE_LIMIT && status == ST_OK; opens++)
			status = try_open(greedy, text("%u-%d", minor, opens).s);
		assert_int_equal(status, refusal);
		assert_true(opens > STATE_LIMIT / 4);
		assert_false(local_exists(text("%u-%d", minor, opens - 1).s));
		assert_int_equal(v4_lock(first, LOCK_SHARED, WHOLE_FILE, NULL), refusal);
		assert_true(server_logged(server, "max_client_state"));

		assert_ok(v4_write(first, 0, TEXT));
		assert_ok(try_open(log_in(minor), "other"));
		if (minor > 0) {
			assert_ok(v4_close(first));
			assert_ok(try_open(greedy, "instead"));
		}
	}
}

static void crash(void)
{
	server_kill(server);
	start_again();
}

static uint32_t try_lock(struct session *session, const char *name)
{
	return v4_test_lock(open4(session, name), LOCK_EXCLUSIVE, WHOLE_FILE, NULL);
}

/* Comes back under the same name, and reclaims the open and a lock on the whole file. */
static uint32_t reclaim(struct v4_file *file)
{
	struct session *session = file->session;
	uint32_t status;

	client_reconnect(session->client);
	assert_int_equal(v4_renew(session), session->minor ? ST_BADSESSION : ST_STALE_CLIENTID);
	assert_ok(v4_try_login(session, session->client, session->minor, session->owner));
	file->reclaim = true;
	status = v4_open(session, &file->fh, NULL, file);
	if (status == ST_OK)
		status = v4_lock(file, LOCK_EXCLUSIVE, WHOLE_FILE, NULL);
	file->reclaim = false;
	return status;
}

static void grace_ends_when_the_last_client_has_reclaimed(void)
{
	struct v4_file *first = locked_file(1, "first"), *second = locked_file(2, "second");
	struct session *newcomer;
	struct v4_file stolen = { .reclaim = true };
	uint32_t status;

	crash();
	newcomer = test_memory(sizeof(*newcomer));
	assert_ok(v4_try_login(newcomer, connect_from(BETA), 1, "newcomer"));
	status = v4_open(newcomer, &first->fh, NULL, &stolen);
	assert_true(status == ST_NO_GRACE || status == ST_RECLAIM_BAD);
	assert_ok(v4_reclaim_complete(newcomer));

	assert_ok(reclaim(first));
	assert_ok(v4_reclaim_complete(first->session));
	assert_int_equal(try_lock(newcomer, "second"), ST_GRACE);
	assert_true(server_stat(server, "grace_seconds") > 0);
	assert_ok(reclaim(second));
	assert_ok(v4_reclaim_complete(second->session));
	assert_int_equal(server_stat(server, "nfs4_operations.reclaim_complete"), 3);
	server_await_stat(server, "grace_seconds", 0, 0);

	assert_ok(v4_write(first, 0, TEXT));
	assert_int_equal(v4_lock(open4(newcomer, "first"), LOCK_SHARED, WHOLE_FILE, NULL),
			 ST_DENIED);
	assert_ok(v4_unlock(first, WHOLE_FILE));
	assert_ok(v4_lock(open4(newcomer, "first"), LOCK_SHARED, WHOLE_FILE, NULL));
}

static void there_is_no_grace_with_nobody_on_record(void)
{
	struct v4_file *file = open4(log_in(1), "file");

	assert_ok(v4_close(file));
	assert_ok(v4_logout(file->session));
	log_in(0); /* and takes no state */
	crash();
	assert_ok(try_open(log_in(1), "file"));
}

/* It has no way to say that it has finished, so its lock must be known from its record. */
static void grace_waits_for_a_minor_version_0_client(void)
{
	struct v4_file *file = locked_file(0, "file");

	crash();
	assert_int_equal(try_lock(log_in(1), "file"), ST_GRACE);
	assert_ok(reclaim(file));
	assert_int_equal(try_lock(log_in(1), "file"), ST_DENIED);

	/* A crash during grace costs nobody the right to reclaim. */
	crash();
	assert_ok(reclaim(file));
}

/* RFC 8881, section 8.4.3: the lock may have been someone else's meanwhile. */
static void a_client_that_missed_a_grace_period_may_not_reclaim(void)
{
	struct v4_file *absent = locked_file(1, "file");
	int64_t deadline = clock_ms() + PATIENCE_MS;
	struct session *other;
	uint32_t status;

	crash();
	other = log_in(1);
	while ((status = try_lock(other, "file")) == ST_GRACE && clock_ms() < deadline)
		sleep_ms(100);
	assert_ok(status);
	crash();
	status = reclaim(absent);
	assert_true(status == ST_NO_GRACE || status == ST_RECLAIM_BAD);
}

static struct call *put_truncating_open(struct call *call, const struct v4_file *file,
					const char *name)
{
	size_t begun;

	put_u32(v4_op(call, OP_OPEN), 0);
	put_u32(call, SHARE_WRITE | 0x400); /* and no delegation */
	put_u32(call, 0);
	put_u64(call, file->session->clientid);
	put_opaque(call, &file->owner, sizeof(file->owner));
	put_u32(call, true);
	put_u32(call, CREATE_UNCHECKED);
	begun = put_attrs_begin(call, ATTR(SIZE));
	put_u64(call, 0);
	put_attrs_end(call, begun);
	put_u32(call, 0); /* by name */
	put_string(call, name);
	return call;
}

/* The truncation's sync lets the second call overtake the first. */
static void an_open_that_a_downgrade_overtakes_keeps_its_access(void)
{
	struct session *session = log_in(1);
	const struct fh *dir = handle4(session, "");

	for (int round = 0; round < 20; round++) {
		struct v4_file file = { .access = SHARE_READ, .create = true };
		struct call *open = call_new(session->client),
			    *downgrade = call_new(session->client);
		uint32_t status;

		assert_ok(v4_open(session, dir, "file", &file));
		put_truncating_open(v4_put_fh(v4_sequence(open, session, 1, false), dir), &file,
				    "file");
		v4_put_fh(v4_sequence(downgrade, session, 2, false), &file.fh);
		put_stateid(v4_op(downgrade, OP_OPEN_DOWNGRADE), &file.stateid);
		put_u32(downgrade, 0);
		put_u32(downgrade, SHARE_READ);
		put_u32(downgrade, 0);
		call_send(open);
		call_send(downgrade);

		assert_ok(v4_first(open, OP_OPEN));
		v4_get_open(open, &file);
		status = v4_first(downgrade, OP_OPEN_DOWNGRADE);
		assert_true(status == ST_OK || status == ST_OLD_STATEID);
		assert_ok(v4_write(&file, 0, TEXT));
		assert_ok(v4_close(&file));
	}
}

/* Any host may reach the pseudo root, and must not be able to hold up the next start from there. */
static void a_refused_open_puts_nobody_on_record(void)
{
	assert_int_equal(v4_open(log_in(0), NULL, "absent", &(struct v4_file){ 0 }), ST_NOENT);
	assert_int_equal(v4_open(log_in(1), NULL, "new", &(struct v4_file){ .create = true }),
			 ST_ROFS);
	crash();
	assert_ok(try_open(log_in(1), "file"));
}

/* The same section: so may a lock that it had not yet come to. */
static void a_client_cut_off_while_reclaiming_may_not_reclaim_again(void)
{
	struct v4_file *cut_off = locked_file(1, "first"), *slow = locked_file(1, "second");

	crash();
	assert_ok(reclaim(cut_off));
	assert_ok(reclaim(slow));
	server_await_stat(server, "grace_seconds", 0, 0);
	assert_ok(v4_reclaim_complete(slow->session));
	crash();
	assert_ok(reclaim(slow));
	assert_int_equal(reclaim(cut_off), ST_RECLAIM_BAD);
}

/* One lock owner for all the files of a process, in minor version 0. */
static void a_denied_lock_on_a_second_file_uses_up_its_seqid(void)
{
	struct v4_file *first = locked_file(0, "first"), second = *first;

	locked_file(1, "second");
	assert_ok(v4_open(first->session, handle4(first->session, ""), "second", &second));
	assert_int_equal(v4_lock(&second, LOCK_EXCLUSIVE, WHOLE_FILE, NULL), ST_DENIED);
	first->lock_seqid = second.lock_seqid;
	assert_ok(v4_unlock(first, WHOLE_FILE));
}

static const struct wire_test tests[] = {
	WIRE_TEST(local_processes_see_a_clients_locks),
	WIRE_TEST(clients_see_local_locks),
	WIRE_TEST(a_lock_waiter_is_called_back),
	WIRE_TEST(a_waiter_that_has_gone_delays_nobody),
	WIRE_TEST(an_open_file_outlasts_its_name),
	WIRE_TEST(a_stateid_serves_only_its_client_and_file),
	WIRE_TEST(one_clients_state_is_limited, .settings = "max_client_state = 64;"),
	WIRE_TEST(a_silent_client_keeps_its_opens_until_they_conflict, SHORT_LEASE),
	WIRE_TEST(a_silent_client_yields_to_a_waiting_local_process, SHORT_LEASE),
	WIRE_TEST(a_client_that_missed_a_grace_period_may_not_reclaim, SHORT_LEASE, .fresh = true),
	WIRE_TEST(grace_ends_when_the_last_client_has_reclaimed, LONG_GRACE),
	WIRE_TEST(there_is_no_grace_with_nobody_on_record, LONG_GRACE),
	WIRE_TEST(grace_waits_for_a_minor_version_0_client, LONG_GRACE),
	WIRE_TEST(an_open_that_a_downgrade_overtakes_keeps_its_access),
	WIRE_TEST(a_refused_open_puts_nobody_on_record, LONG_GRACE),
	WIRE_TEST(a_client_cut_off_while_reclaiming_may_not_reclaim_again,
		  .settings = "lease = 4; grace = 4;", .fresh = true),
	WIRE_TEST(a_denied_lock_on_a_second_file_uses_up_its_seqid),
};

WIRE_MAIN(tests)
