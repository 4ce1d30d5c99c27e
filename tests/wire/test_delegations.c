/*
 * Delegations: when they are granted, what recalls them, and who waits meanwhile.
 *
 * Run: cell check host asan TRANSPORT=tcp
 * Run: cell full host tsan TRANSPORT=tcp
 * Run: cell full host asan TRANSPORT=tcp FORCE_DEFER=1
 * Run: cell full guest plain TRANSPORT=rdma
 * Run: cell full guest-newest plain TRANSPORT=tcp
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "tests/side/nlm.h"
#include "tests/wire/delegated.h"

enum {
	OP_BACKCHANNEL_CTL = 40,
	MOST_WRITES = 1024,
	SET_DELEGATION = 1040, /* F_SETDELEG */
};

/* Each of these starts a call from another client, which concerns the file @name. */

static struct call *write3(const char *name)
{
	const struct fh *fh = handle(name);

	*v3_put_write(call_scratch(client), fh, 0, 1, WRITE_UNSTABLE) = 'x';
	return call_scratch(client);
}

static struct call *read3(const char *name)
{
	const struct fh *fh = handle(name);

	return v3_put_read(call_scratch(client), fh, 0, 1);
}

static struct call *chmod3(const char *name)
{
	const struct fh *fh = handle(name);
	struct call *call = v3_start(call_scratch(client), V3_SETATTR, fh, NULL);

	v3_put_sattr(call, V3_MODE(0600));
	put_u32(call, false);
	return call;
}

static struct call *remove3(const char *name)
{
	return v3_start(call_scratch(client), V3_REMOVE, &root, name);
}

static struct call *rename3(const char *from, const char *to)
{
	struct call *call = v3_start(call_scratch(client), V3_RENAME, &root, from);

	put_fh(call, &root);
	put_string(call, to);
	return call;
}

static struct call *rename_away3(const char *name)
{
	return rename3(name, text("%s.old", name).s);
}

static struct call *rename_over3(const char *name)
{
	local_write("new", TEXT, 0644);
	return rename3("new", name);
}

static struct call *link3(const char *name)
{
	const struct fh *fh = handle(name);
	struct call *call = v3_start(call_scratch(client), V3_LINK, fh, NULL);

	put_fh(call, &root);
	put_string(call, text("%s.link", name).s);
	return call;
}

static struct call *open_as(const char *name, uint32_t minor, enum v4_share access, uint32_t deny)
{
	struct v4_file file = { access, deny, .session = log_in(minor), .owner = 1 };
	const struct fh *dir = handle4(file.session, "");
	struct call *call = v4_begin(file.session, dir);

	v4_put_open(call, &file, name);
	return call;
}

static struct call *open_to_read(const char *name)
{
	return open_as(name, 1, SHARE_READ, 0);
}

static struct call *open_to_write(const char *name)
{
	return open_as(name, 2, SHARE_WRITE, 0);
}

static struct call *open_to_write_in_4_0(const char *name)
{
	return open_as(name, 0, SHARE_WRITE, 0);
}

static struct call *open_to_deny_reading(const char *name)
{
	return open_as(name, 2, SHARE_READ, SHARE_READ);
}

static struct call *begin4(const char *name, enum v4_op op)
{
	struct session *session = log_in(2);
	const struct fh *fh = handle4(session, name);

	return v4_op(v4_begin(session, fh), op);
}

static struct call *allocate4(const char *name)
{
	struct call *call = begin4(name, OP_ALLOCATE);

	put_stateid(call, NULL);
	put_u64(call, 0);
	put_u64(call, KiB);
	return call;
}

static struct call *set_xattr4(const char *name)
{
	struct call *call = begin4(name, OP_SETXATTR);

	put_u32(call, 0);
	put_string(call, "name");
	put_string(call, "value");
	return call;
}

static struct call *test_lock4(const char *name)
{
	struct call *call = begin4(name, OP_LOCKT);

	put_u32(call, LOCK_EXCLUSIVE);
	put_u64(call, 0);
	put_u64(call, 1);
	put_u64(call, 0);
	put_string(call, "owner");
	return call;
}

/* Its first result is the length of its cookie. */
static struct call *lock_by_nlm(const char *name)
{
	struct lockd_lock lock = lockd_process(ALPHA, handle(name));

	return lockd_start(LOCKD_NM_LOCK, lock);
}

static const struct conflict {
	struct call *(*start)(const char *name);
	bool only_reads;
} conflicts[] = {
	{ write3, false },
	{ read3, true },
	{ chmod3, false },
	{ remove3, false },
	{ rename_away3, false },
	{ rename_over3, false },
	{ link3, false },
	{ open_to_read, true },
	{ open_to_write, false },
	{ open_to_write_in_4_0, false },
	{ open_to_deny_reading, false },
	{ allocate4, false },
	{ set_xattr4, false },
	{ test_lock4, false },
	{ lock_by_nlm, false },
};

static void send_now(struct call *call)
{
	call_send(call);
	assert_true(client_flush(call->client, PATIENCE_MS));
}

static void assert_succeeds(const struct conflict *conflict, struct call *call)
{
	call_finish(call);
	if (conflict->start == lock_by_nlm)
		get_opaque(call);
	assert_ok(get_u32(call));
}

static void try_conflicts(enum v4_share access)
{
	struct session *session = log_in(2);

	for (size_t i = 0; i < ARRAY_SIZE(conflicts); i++) {
		struct text name = text("f%zu", i);
		struct delegation *held = hold(session, name.s, access);
		struct call *call;

		assert_ok(v4_close(&held->file));
		call = conflicts[i].start(name.s);
		send_now(call);
		if (access == SHARE_READ && conflicts[i].only_reads) {
			assert_succeeds(&conflicts[i], call);
			assert_ok(v4_return_delegation(held));
			continue;
		}
		v4_await_recall(held);
		assert_int_equal(call_wait(call, 20), RPC_TIMEDOUT);
		assert_ok(v4_return_delegation(held));
		assert_succeeds(&conflicts[i], call);
	}
}

static void whatever_changes_the_file_waits_for_a_read_delegation(void)
{
	try_conflicts(SHARE_READ);
}

static void whatever_uses_the_file_waits_for_a_write_delegation(void)
{
	try_conflicts(SHARE_WRITE);
}

static void a_writer_waits_for_every_reader_and_none_returns_at_once(void)
{
	struct delegation *first = hold(log_in(1), "f", SHARE_READ);
	struct delegation *second = hold_existing(log_in(2), "f", SHARE_READ);
	struct call *call = chmod3("f");

	send_now(call);
	v4_await_recall(first);
	v4_await_recall(second);
	assert_ok(v4_return_delegation(first));
	assert_int_equal(offered("f", SHARE_READ), NO_DELEGATION);
	assert_int_equal(call_wait(call, SILENCE_MS), RPC_TIMEDOUT);
	assert_ok(v4_return_delegation(second));
	assert_ok(v3_get_wcc(call, NULL));

	/* A client that retries a lock must not find the file delegated again each time. */
	assert_int_equal(offered("f", SHARE_READ), NO_DELEGATION);
}

static void none_is_granted_of_a_file_that_others_use(void)
{
	struct v4_file reader = { .access = SHARE_READ };
	struct session *session = log_in(2);
	int fd;

	local_write("f", TEXT, 0644);
	fd = (int)must(open("f", O_WRONLY | O_CLOEXEC));
	assert_int_equal(offered("f", SHARE_READ), NO_DELEGATION);
	close(fd);
	fd = (int)must(open("f", O_RDONLY | O_CLOEXEC));
	assert_int_equal(offered("f", SHARE_WRITE), NO_DELEGATION);
	assert_int_equal(offered("f", SHARE_READ), READ_DELEGATION);
	close(fd);
	assert_int_equal(offered("f", SHARE_WRITE), WRITE_DELEGATION);

	assert_ok(v4_open(session, handle4(session, ""), "f", &reader));
	assert_int_equal(offered("f", SHARE_BOTH), NO_DELEGATION);
	assert_int_equal(offered("f", SHARE_READ), READ_DELEGATION);
	assert_ok(v4_lock(&reader, LOCK_SHARED, WHOLE_FILE, NULL));
	assert_int_equal(offered("f", SHARE_READ), NO_DELEGATION);
}

static void none_is_granted_when_they_are_off(void)
{
	local_write("f", TEXT, 0644);
	assert_int_equal(offered("f", SHARE_READ), NO_DELEGATION);
	assert_int_equal(offered("f", SHARE_WRITE), NO_DELEGATION);
}

static void write_delegations_can_be_off_alone(void)
{
	local_write("f", TEXT, 0644);
	assert_int_equal(offered("f", SHARE_READ), READ_DELEGATION);
	assert_int_equal(offered("f", SHARE_WRITE), NO_DELEGATION);
}

static uint32_t read_under(const struct delegation *held)
{
	struct call *call = v4_begin(held->file.session, &held->file.fh);

	v4_put_read(call, &held->stateid, 0, 1);
	return v4_run(call, OP_READ);
}

static uint32_t write_under(const struct delegation *held, struct slice bytes)
{
	struct v4_file file = held->file;

	file.stateid = held->stateid;
	return v4_write(&file, 0, bytes);
}

static void set_mode_under(const struct delegation *held, uint32_t mode)
{
	struct call *call = v4_op(v4_begin(held->file.session, &held->file.fh), OP_SETATTR);
	size_t begun;

	put_stateid(call, NULL);
	begun = put_attrs_begin(call, ATTR(MODE));
	put_u32(call, mode);
	put_attrs_end(call, begun);
	assert_ok(v4_run(call, OP_SETATTR));
}

static void rename_in(struct session *session, const struct fh *dir, const char *from,
		      const char *to)
{
	struct call *call = v4_op(v4_op(v4_begin(session, dir), OP_SAVEFH), OP_RENAME);

	put_string(call, from);
	put_string(call, to);
	assert_ok(v4_run(call, OP_RENAME));
}

static void the_holders_own_calls_recall_nothing(void)
{
	struct session *session = log_in(2);
	struct delegation *reading = hold(session, "r", SHARE_READ);
	struct delegation *writing = hold(session, "w", SHARE_WRITE);
	struct local_job *job;

	assert_ok(read_under(reading));
	assert_int_equal(write_under(reading, TEXT), ST_OPENMODE);
	assert_ok(v4_lock(&reading->file, LOCK_SHARED, WHOLE_FILE, NULL));

	assert_ok(read_under(writing));
	assert_ok(write_under(writing, TEXT));
	assert_ok(v4_lock(&writing->file, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
	set_mode_under(writing, 0600);
	rename_in(session, handle4(session, ""), "w", "w2");
	assert_not_called_back(writing);

	/* After all that, a local process is still held back. */
	job = local_job_start(open_for_writing, "w2");
	v4_await_recall(writing);
	assert_false(job->done);
	assert_ok(v4_return_delegation(writing));
	assert_int_equal(local_job_finish(job), 0);
	assert_ok(v4_return_delegation(reading));
}

static void a_holder_that_acts_through_another_mount_is_recalled(void)
{
	struct session *session = log_in(2);
	struct delegation *read = hold(session, "read", SHARE_READ), again = { 0 };
	struct delegation *replaced = hold(session, "replaced", SHARE_BOTH);
	struct delegation *written = hold(session, "written", SHARE_BOTH);

	set_mode_under(read, 0600);
	v4_await_recall(read);
	assert_ok(v4_return_delegation(read));

	rename_in(session, handle4(session, ""), "read", "replaced");
	v4_await_recall(replaced);
	assert_ok(v4_return_delegation(replaced));

	assert_ok(v4_open_delegated(session, &written->file.fh, NULL, &again));
	v4_await_recall(written);
	assert_ok(v4_return_delegation(written));
}

static void a_delegation_lends_no_rights_to_another_user(void)
{
	struct session *session = log_in(2);
	struct v4_file claimed = { .access = SHARE_READ };
	struct delegation *held;

	local_write("f", TEXT, 0600);
	held = hold_existing(session, "f", SHARE_BOTH);
	session->client->cred = cred_sys(BOB, BOB);
	assert_int_equal(read_under(held), ST_ACCES);
	assert_int_equal(write_under(held, TEXT), ST_ACCES);
	assert_int_equal(v4_claim_open(held, &claimed), ST_ACCES);
	assert_int_equal(v4_return_delegation(held), ST_WRONG_CRED);
	session->client->cred = cred_sys(0, 0);
	assert_ok(v4_return_delegation(held));
}

static int truncate_it(const char *name)
{
	return truncate(name, 1);
}

static int chmod_it(const char *name)
{
	return chmod(name, 0600);
}

static int set_mtime(const char *name)
{
	return utimensat(AT_FDCWD, name, (struct timespec[]){ { 0, UTIME_OMIT }, { 5, 0 } }, 0);
}

static int set_xattr(const char *name)
{
	return setxattr(name, "user.name", "", 0, 0);
}

static int rename_away(const char *name)
{
	return rename(name, text("%s.old", name).s);
}

static int rename_over(const char *name)
{
	return mknod("new", S_IFREG | 0644, 0) ?: rename("new", name);
}

static int link_it(const char *name)
{
	return link(name, text("%s.link", name).s);
}

static bool kernel_has_delegations(void)
{
	const struct {
		uint32_t flags;
		uint16_t type, pad;
	} reading = { .type = F_RDLCK };
	int fd = (int)must(open(".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
	bool known = fcntl(fd, SET_DELEGATION, &reading) == 0 || errno != EINVAL;

	close(fd);
	return known;
}

static void a_local_process_recalls_by_any_change(void)
{
	int (*const changes[])(const char *) = {
		open_for_writing, truncate_it, chmod_it, set_mtime, set_xattr,
		rename_away,	  rename_over, link_it,	 unlink,
	};
	const size_t always_wait = 2;
	struct session *session = log_in(2);
	bool all_wait = kernel_has_delegations();

	for (size_t i = 0; i < 2 * ARRAY_SIZE(changes); i++) {
		struct text name = text("f%zu", i);
		struct delegation *held = hold(session, name.s, i % 2 ? SHARE_READ : SHARE_BOTH);
		struct local_job *job = local_job_start(changes[i / 2], name.s);

		v4_await_recall(held);
		if (all_wait || i / 2 < always_wait)
			assert_false(job->done);
		assert_ok(v4_return_delegation(held));
		assert_int_equal(local_job_finish(job), 0);
	}
}

/* Returns a bit for each of the first bytes that is locked. */
static int locked_bytes(const char *name)
{
	int fd = open(name, O_RDONLY | O_CLOEXEC), bits = 0;

	for (int byte = 0; byte < 8; byte++) {
		struct flock lock = { .l_type = F_WRLCK, .l_start = byte, .l_len = 1 };

		bits |= (fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK) << byte;
	}
	close(fd);
	return bits;
}

static void locks_that_the_holder_kept_are_in_place_before_a_local_open(void)
{
	struct delegation *held = hold(log_in(2), "f", SHARE_BOTH);
	struct local_job *job = local_job_start(locked_bytes, "f");
	struct v4_file first = { 0 }, second = { 0 };

	v4_await_recall(held);
	assert_ok(v4_claim_open(held, &first));
	assert_ok(v4_claim_open(held, &second));
	assert_ok(v4_lock(&first, LOCK_SHARED, (struct v4_range){ 0, 5 }, NULL));
	assert_ok(v4_lock(&second, LOCK_SHARED, (struct v4_range){ 2, 2 }, NULL));
	assert_ok(v4_lock(&second, LOCK_EXCLUSIVE, (struct v4_range){ 6, 1 }, NULL));
	assert_int_equal(v4_lock(&first, LOCK_SHARED, (struct v4_range){ 6, 1 }, NULL), ST_DENIED);
	assert_false(job->done);
	assert_ok(v4_return_delegation(held));
	assert_int_equal(local_job_finish(job), 0x5f);

	/* The two owners have one description, and neither may release what the other has. */
	assert_ok(v4_unlock(&first, (struct v4_range){ 1, 7 }));
	assert_int_equal(locked_bytes("f"), 0x4d);
	assert_ok(v4_close(&second));
	assert_int_equal(locked_bytes("f"), 0x01);
	assert_ok(v4_close(&first));
	assert_int_equal(locked_bytes("f"), 0);
}

static struct delegation *create_without_open(const char *name)
{
	struct delegation *held = test_memory(sizeof(*held));
	struct session *session = log_in(2);

	*held = (struct delegation){ { SHARE_WRITE, .create = true }, .without_open = true };
	assert_ok(v4_open_delegated(session, handle4(session, ""), name, held));
	assert_int_equal(held->type, WRITE_DELEGATION);
	return held;
}

static void a_delegation_can_stand_for_the_open(void)
{
	struct delegation *held = create_without_open("f");
	struct delegation again = { .without_open = true };

	assert_true(held->file.result_flags & RESULT_NO_OPEN_STATEID);
	assert_memory_equal(&held->file.stateid, &(struct stateid){ 0 }, sizeof(struct stateid));
	assert_ok(write_under(held, TEXT));
	assert_ok(v4_return_delegation(held));
	assert_true(local_holds("f", TEXT));
	assert_int_equal(offered("f", SHARE_WRITE), WRITE_DELEGATION);

	/* An open that the client knows of must stay. */
	again.file = *open4(held->file.session, "f");
	assert_ok(v4_open_delegated(again.file.session, &held->file.fh, NULL, &again));
	assert_int_equal(again.type, WRITE_DELEGATION);
	assert_false(again.file.result_flags & RESULT_NO_OPEN_STATEID);
	assert_ok(v4_close(&again.file));
	assert_ok(v4_return_delegation(&again));
	assert_ok(v4_logout(again.file.session));
}

static uint32_t truncate_under(const struct delegation *held, const struct stateid *stateid)
{
	struct call *call = v4_op(v4_begin(held->file.session, &held->file.fh), OP_SETATTR);
	size_t begun;

	put_stateid(call, stateid);
	begun = put_attrs_begin(call, ATTR(SIZE));
	put_u64(call, 1);
	put_attrs_end(call, begun);
	return v4_run(call, OP_SETATTR);
}

static void truncating_a_read_only_file_takes_a_real_open(void)
{
	struct delegation held = { { SHARE_WRITE, .create = true }, .without_open = true };
	struct v4_file reader = { .access = SHARE_READ }, writer = { .access = SHARE_WRITE };
	struct session *session = log_in(2);

	session->client->cred = cred_sys(ALICE, ALICE);
	assert_ok(v4_open_delegated(session, handle4(session, ""), "f", &held));
	assert_ok(truncate_under(&held, &held.stateid));
	set_mode_under(&held, 0444);
	assert_int_equal(truncate_under(&held, &held.stateid), ST_DELAY);
	v4_await_recall(&held);
	assert_ok(v4_claim_open(&held, &reader));
	assert_ok(v4_claim_open(&held, &writer));
	assert_ok(v4_return_delegation(&held));
	assert_int_equal(truncate_under(&held, &reader.stateid), ST_OPENMODE);
	assert_ok(truncate_under(&held, &writer.stateid));
}

static void a_long_run_of_writes_ends_the_delegation(void)
{
	struct delegation *held = create_without_open("f");

	for (int i = 1; i < MOST_WRITES; i++)
		assert_ok(write_under(held, TEXT));
	assert_not_called_back(held);
	assert_ok(write_under(held, TEXT));
	v4_await_recall(held);
	assert_ok(write_under(held, TEXT));
	assert_ok(v4_return_delegation(held));
}

static void a_file_that_becomes_a_program_can_be_run_at_once(void)
{
	struct delegation *held = create_without_open("f");

	assert_ok(write_under(held, bytes_of("#!/bin/sh\n")));
	set_mode_under(held, 0755);
	local_run((const char *[]){ "./f", NULL });
	v4_await_recall(held);
	assert_ok(v4_return_delegation(held));

	local_write("g", TEXT, 0755);
	assert_int_equal(offered("g", SHARE_WRITE), NO_DELEGATION);
	assert_int_equal(offered("g", SHARE_READ), READ_DELEGATION);
}

struct seen {
	uint64_t change, size;
};

static struct call *ask_attributes(struct session *session, const struct delegation *held)
{
	struct call *call = v4_op(v4_begin(session, &held->file.fh), OP_GETATTR);

	put_bitmap(call, ATTR(CHANGE) | ATTR(SIZE));
	send_now(call);
	return call;
}

static struct seen get_seen(struct call *call)
{
	struct seen seen;

	assert_ok(v4_first(call, OP_GETATTR));
	get_attrs_begin(call, ATTR(CHANGE) | ATTR(SIZE));
	seen.change = get_u64(call);
	seen.size = get_u64(call);
	return seen;
}

static void answer(const struct delegation *held, struct delegation_callback callback,
		   struct seen said)
{
	size_t begun;

	v4_begin_answer(held, &callback, ST_OK);
	begun = put_attrs_begin(callback.call, ATTR(CHANGE) | ATTR(SIZE));
	put_u64(callback.call, said.change);
	put_u64(callback.call, said.size);
	put_attrs_end(callback.call, begun);
	v4_send_answer(&callback);
}

static struct seen seen_when_holder_says(struct session *other, const struct delegation *held,
					 struct seen said)
{
	struct call *call = ask_attributes(other, held);

	answer(held, v4_receive_callback(held, CB_GETATTR), said);
	return get_seen(call);
}

static void others_hear_of_what_the_holder_has_not_sent(void)
{
	struct session *other = log_in(2);
	struct seen own, dirty, first, second;
	struct delegation *held;
	struct call *call;

	local_write("f", TEXT, 0644);
	sleep_ms(30); /* for the file's clock tick to end */
	held = hold_existing(log_in(2), "f", SHARE_BOTH);
	own = get_seen(ask_attributes(held->file.session, held));
	first = seen_when_holder_says(other, held, own);
	assert_true(first.change == own.change && first.size == own.size);

	dirty = (struct seen){ own.change + 1, 100 };
	first = seen_when_holder_says(other, held, dirty);
	second = seen_when_holder_says(other, held, dirty);
	assert_true(first.size == dirty.size && second.size == dirty.size);
	assert_true(own.change < first.change && first.change < second.change);

	/* A holder that says nothing holds no one up for long. */
	call = ask_attributes(other, held);
	assert_int_equal(get_seen(call).size, own.size);
	server_await_stat(server, "delegation_recalls", 1, 1);
}

static void an_answer_that_was_on_its_way_serves_no_later_call(void)
{
	struct session *early = log_in(2), *late = log_in(2);
	struct delegation *held = hold(log_in(2), "f", SHARE_BOTH);
	const struct seen before = { 1, 100 }, after = { 2, 200 };
	struct delegation_callback on_its_way;
	struct call *first, *second;

	/* The server has no counter for a kind of wait until there has been one. */
	seen_when_holder_says(early, held, before);
	first = ask_attributes(early, held);
	on_its_way = v4_receive_callback(held, CB_GETATTR);
	second = ask_attributes(late, held);
	server_await_stat(server, "waits.delegation_getattr.waiting", 2, 2);

	answer(held, on_its_way, before);
	get_seen(first);
	answer(held, v4_receive_callback(held, CB_GETATTR), after);
	assert_int_equal(get_seen(second).size, after.size);
}

static void use_auth_sys_for_callbacks(struct session *session)
{
	const uint32_t words[] = { V4_CALLBACK_PROGRAM, 1, AUTH_SYS, 0, 0, 0, 0, 0 };
	struct call *call = v4_op(v4_begin(session, NULL), (enum v4_op)OP_BACKCHANNEL_CTL);

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		put_u32(call, words[i]);
	assert_ok(v4_run(call, (enum v4_op)OP_BACKCHANNEL_CTL));
}

static void a_recall_names_its_grant_and_is_repeated_if_it_overtook_it(void)
{
	struct delegation *held = hold(log_in(1), "f", SHARE_READ);
	struct delegation_callback callback;
	struct call *call = remove3("f");

	use_auth_sys_for_callbacks(held->file.session);
	send_now(call);
	callback = v4_receive_callback(held, CB_RECALL);
	assert_int_equal(callback.flavor, AUTH_SYS);
	assert_int_equal(callback.referring_sequence, held->granted_by_sequence);
	v4_begin_answer(held, &callback, ST_BAD_STATEID);
	v4_send_answer(&callback);
	v4_await_recall(held);
	assert_ok(v4_return_delegation(held));
	assert_ok(v3_get_wcc(call, NULL));
}

static int make_entry(const char *name)
{
	return mkdir(text("%s/entry", name).s, 0755);
}

static struct delegation *hold_directory(struct session *session, const char *name)
{
	struct delegation *held = test_memory(sizeof(*held));

	local_mkdir(name, 0777);
	local_write(text("%s/child", name).s, TEXT, 0644);
	assert_true(v4_delegate_directory(session, handle4(session, name), held));
	return held;
}

static void a_directory_is_recalled_when_another_changes_its_entries(void)
{
	struct session *session = log_in(2);
	struct delegation *first = hold_directory(session, "first"), pseudo;
	struct delegation *second = hold_directory(session, "second");
	struct local_job *job;
	struct call *call;
	struct fh top;

	rename_in(session, &first->file.fh, "child", "renamed");
	local_write("second/child", TEXT, 0600);
	assert_not_called_back(first);

	call = v3_start(call_scratch(client), V3_REMOVE, handle("first"), "renamed");
	send_now(call);
	v4_await_recall(first);
	assert_true(local_exists("first/renamed"));
	assert_ok(v4_return_delegation(first));
	assert_ok(v3_get_wcc(call, NULL));

	job = local_job_start(make_entry, "second");
	v4_await_recall(second);
	assert_false(kernel_has_delegations() && job->done);
	assert_ok(v4_return_delegation(second));
	assert_int_equal(local_job_finish(job), 0);

	assert_ok(v4_walk(session, NULL, "", &top));
	assert_false(v4_delegate_directory(session, &top, &pseudo));
}

static void a_reload_recalls_only_where_the_rules_change(void)
{
	struct delegation *held;

	local_mkdir("../other", 0755);
	use_exports("$D/export *(rw,no_root_squash)\n");
	held = hold(log_in(2), "f", SHARE_BOTH);
	use_exports("$D/export *(rw,no_root_squash)\n$D/other *(ro)\n");
	assert_not_called_back(held);
	use_exports("$D/export *(ro,no_root_squash)\n");
	v4_await_recall(held);
	assert_ok(v4_return_delegation(held));

	held = hold(held->file.session, "g", SHARE_READ);
	use_exports("$D/other *(ro)\n");
	v4_await_recall(held);
	assert_int_equal(server_stat(server, "delegations"), 0);
	assert_int_equal(open_for_writing("g"), 0);
}

static void assert_listed(const char *name, const char *state, const char *type)
{
	struct text path = server_path(server, text("export/%s", name).s);
	json_t *result = server_command(server, text("delegations %s", path.s).s);
	const char *found[3];

	assert_int_equal(json_unpack(result, "{s[{ss ss ss}!]}", "delegations", "path", &found[0],
				     "state", &found[1], "type", &found[2]),
			 0);
	assert_string_equal(found[0], path.s);
	assert_string_equal(found[1], state);
	assert_string_equal(found[2], type);
	json_decref(result);
}

static void rnfsctl_lists_them(void)
{
	struct session *session = log_in(2);
	struct delegation *written = hold(session, "w", SHARE_BOTH);
	struct delegation *dir = hold_directory(session, "dir");
	struct call *call = read3("w");

	assert_listed("dir", "held", "directory");
	assert_listed("w", "held", "write");
	send_now(call);
	v4_await_recall(written);
	assert_listed("w", "recalled", "write");
	assert_ok(v4_return_delegation(written));
	assert_ok(v4_return_delegation(dir));
	assert_ok(v3_get_read(call, NULL));
}

static const struct wire_test tests[] = {
	WIRE_TEST(whatever_changes_the_file_waits_for_a_read_delegation),
	WIRE_TEST(whatever_uses_the_file_waits_for_a_write_delegation),
	WIRE_TEST(a_writer_waits_for_every_reader_and_none_returns_at_once),
	WIRE_TEST(none_is_granted_of_a_file_that_others_use),
	WIRE_TEST(the_holders_own_calls_recall_nothing),
	WIRE_TEST(a_holder_that_acts_through_another_mount_is_recalled),
	WIRE_TEST(a_delegation_lends_no_rights_to_another_user),
	WIRE_TEST(a_local_process_recalls_by_any_change),
	WIRE_TEST(locks_that_the_holder_kept_are_in_place_before_a_local_open),
	WIRE_TEST(a_delegation_can_stand_for_the_open),
	WIRE_TEST(truncating_a_read_only_file_takes_a_real_open),
	WIRE_TEST(a_long_run_of_writes_ends_the_delegation),
	WIRE_TEST(a_file_that_becomes_a_program_can_be_run_at_once),
	WIRE_TEST(a_recall_names_its_grant_and_is_repeated_if_it_overtook_it),
	WIRE_TEST(a_directory_is_recalled_when_another_changes_its_entries),
	WIRE_TEST(rnfsctl_lists_them),
	WIRE_TEST(a_reload_recalls_only_where_the_rules_change),
	WIRE_TEST(others_hear_of_what_the_holder_has_not_sent, .fresh = true),
	WIRE_TEST(an_answer_that_was_on_its_way_serves_no_later_call, .fresh = true),
	WIRE_TEST(none_is_granted_when_they_are_off, .settings = "delegations = false;"),
	WIRE_TEST(write_delegations_can_be_off_alone, .settings = "write_delegations = false;"),
};

WIRE_MAIN(tests)
