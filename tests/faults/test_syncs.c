/*
 * Syncs that are slow, or fail at an awkward moment; and descriptors that run out.
 *
 * Run: cell check host asan
 * Run: cell full host tsan
 */
#include <sys/mount.h>
#include <sys/resource.h>

#include "tests/faults/rig.h"

enum {
	WRITERS = 16,
	MKDIRS = 8,
	FEW = 4, /* max_blocked, under FEW_THREADS */
};

#define FEW_THREADS .settings = "loops = 1; max_blocked = 4;"

static struct call *writes[WRITERS];

static bool all_have_written(void)
{
	struct buffer content = local_read("file");
	bool all = content.len == WRITERS && !memchr(content.data, 0, WRITERS);

	free(content.data);
	return all;
}

/* One stable write is held in its sync, and the others arrive behind it. */
static void crowd_a_sync(void)
{
	const struct fh *file = make_file("file", bytes_of(""), 0644);

	gate_shut(GATE_SYNC);
	for (size_t i = 0; i < WRITERS; i++) {
		*v3_put_write(writes[i] = call_new(client), file, i, 1, WRITE_FILE_SYNC) = 'x';
		rig_send(writes[i]);
		gate_await_waiter(GATE_SYNC);
	}
	AWAIT(all_have_written());
	assert_null(client_receive(client, SILENCE_MS));
	assert_int_equal(gate_waiters(GATE_SYNC), 1);
}

/* The first sync began too early to serve the others. A straggler may need a third. */
static void writers_who_wait_share_the_next_sync(void)
{
	uint64_t syncs = server_stat(server, "syncs");

	crowd_a_sync();
	gate_open(GATE_SYNC);
	for (size_t i = 0; i < WRITERS; i++)
		assert_ok(v3_get_write(writes[i], NULL));
	assert_in_range(server_stat(server, "syncs") - syncs, 2, WRITERS / 2);
}

static void all_who_share_a_sync_hear_that_it_failed(void)
{
	crowd_a_sync();
	rig_fail_next_sync();
	gate_open(GATE_SYNC);
	for (size_t i = 1; i < WRITERS; i++)
		assert_int_equal(v3_get_write(writes[i], NULL), ST_IO);
}

/* The sync of an idle file has had the error from the kernel, and has yet to act on it. */
static void a_commit_waits_for_the_sync_of_an_idle_file(void)
{
	const struct fh *file = make_file("file", bytes_of(""), 0644);
	struct call *commit = v3_start(call_new(client), V3_COMMIT, file, NULL);
	struct v3_written written, committed;
	uint32_t status;

	assert_ok(v3_write(client, file, 0, TEXT, WRITE_UNSTABLE, &written));
	gate_shut(GATE_FAILED_SYNC);
	rig_fail_next_sync();
	gate_await_waiter(GATE_FAILED_SYNC);
	put_u64(commit, 0);
	put_u32(commit, 0);
	rig_send(commit);
	call_wait(commit, 5 * SILENCE_MS);
	gate_open(GATE_FAILED_SYNC);
	status = v3_get_write(commit, &committed);
	assert_true(status == ST_IO || (status == ST_OK && committed.verifier != written.verifier));
}

static void create_twice(struct session *session, const char *name)
{
	for (int i = 0; i < 2; i++) {
		rig_fail_next_sync();
		assert_int_equal(
			session ? v4_open(session, &root, name, &(struct v4_file){ .create = true })
				: v3_create(client, &root, name, CREATE_UNCHECKED, NULL, NULL),
			ST_IO);
	}
}

static void a_repeated_create_syncs_what_the_first_left(void)
{
	struct session *session = log_in(1);

	open4(session, "to be on record");
	create_twice(NULL, "three");
	create_twice(session, "four");
}

static uint32_t set_acl(struct session *session, const struct fh *file)
{
	struct call *call = v4_op(v4_begin(session, file), OP_SETATTR);
	size_t begun;

	put_stateid(call, NULL);
	begun = put_attrs_begin(call, ATTR(ACL));
	put_u32(call, 1);
	put_u32(call, 0); /* allows, */
	put_u32(call, 0); /* with no flags, */
	put_u32(call, 1); /* reading */
	put_string(call, "OWNER@");
	put_attrs_end(call, begun);
	return v4_run(call, OP_SETATTR);
}

static uint32_t remove_xattr(struct session *session, const struct fh *file, const char *name)
{
	struct call *call = v4_op(v4_begin(session, file), OP_REMOVEXATTR);

	put_string(call, name);
	return v4_run(call, OP_REMOVEXATTR);
}

#define assert_needs_sync(change) (rig_fail_next_sync(), assert_int_equal(change, ST_IO))

/* The workload of tests/crash has the others. */
static void rarer_changes_wait_for_a_sync_too(void)
{
	const struct fh *file = make_file("file", TEXT, 0644);
	struct session *session = log_in(2);

	for (int attempt = 0; attempt < 2; attempt++)
		assert_needs_sync(v3_create_exclusive(client, &root, "exclusive", 1, NULL));
	assert_needs_sync(v3_create(client, &root, "file", CREATE_UNCHECKED,
				    &(struct v3_sattr){ .set = SET_SIZE }, NULL));
	assert_needs_sync(set_acl(session, file));
	assert_ok(act_set_xattr(&(struct actor){ session->client, session }, file, "name", TEXT));
	assert_needs_sync(remove_xattr(session, file, "name"));
}

/* The syncs of a CREATE, a MKDIR, a LINK and a RENAME between directories. */
static uint64_t syncs_on_ext4(const char *feature)
{
	struct text dir = rig_mount_point(), image = text("%s.image", dir.s);
	struct v3_object file, subdir;
	uint64_t before;
	struct fh top;

	local_run((const char *[]){ "sh", "-c", "mkfs.ext4 -q -O \"$1\" \"$0\" 8M >/dev/null",
				    image.s, feature, NULL });
	local_run((const char *[]){ "mount", "-o", "loop", image.s, dir.s, NULL });
	top = rig_export(dir.s);
	before = server_stat(server, "syncs");
	assert_ok(v3_create(client, &top, "file", CREATE_GUARDED, V3_MODE(0644), &file));
	assert_ok(v3_mkdir(client, &top, "dir", V3_MODE(0755), &subdir));
	assert_ok(v3_link(client, &file.fh, &top, "link", NULL));
	assert_ok(v3_rename(client, &top, "link", &subdir.fh, "moved", NULL));
	must(chdir(server_path(server, "export").s));
	must(umount2(dir.s, MNT_DETACH));
	return server_stat(server, "syncs") - before;
}

static void a_change_costs_one_sync_only_where_there_is_a_journal(void)
{
	assert_int_equal(syncs_on_ext4("has_journal"), 4);
	assert_int_equal(syncs_on_ext4("^has_journal"), 8);
}

/* Syncs that do nothing are brief, so the loop is soon kept through them. */
static void a_sync_that_hangs_after_many_brief_ones_holds_up_no_other_call(void)
{
	for (int brief = 4; brief < 24; brief++) {
		struct call *hung =
			v3_start(call_new(client), V3_MKDIR, &root, text("%d", brief).s);

		local_write(SKIP_SYNCS, bytes_of(""), 0644);
		for (int i = 0; i < brief; i++)
			assert_ok(v3_setattr(client, &root, V3_MODE(0777), NULL, NULL));
		must(unlink(SKIP_SYNCS));
		gate_shut(GATE_SYNC);
		v3_put_sattr(hung, V3_MODE(0755));
		rig_send(hung);
		gate_await_waiter(GATE_SYNC);
		assert_ok(v3_getattr(client, &root, NULL));
		gate_open(GATE_SYNC);
		assert_ok(v3_get_created(hung, NULL));
	}
}

static void hang_in_syncs(const struct actor *actor)
{
	struct text dir = rig_mount_point();
	struct fh hung = rig_export(dir.s);
	struct call *calls[MKDIRS], *refused;

	gate_shut(GATE_SYNC);
	for (size_t i = 0; i < MKDIRS; i++)
		rig_send(calls[i] = rig_put_mkdir(actor, i, &hung, text("%zu", i).s));
	refused = client_receive(actor->client, PATIENCE_MS);
	assert_non_null(refused);
	assert_ok(v3_getattr(client, &root, NULL));

	gate_open(GATE_SYNC);
	for (size_t i = 0; i < MKDIRS; i++) {
		uint32_t status = rig_get_mkdir(actor, calls[i]);

		assert_true(status == ST_DELAY || (status == ST_OK && calls[i] != refused));
		assert_int_equal(local_exists(text("%zu", i).s), status == ST_OK);
	}
}

static void a_hung_disk_turns_away_only_changes_that_it_has_not_made(void)
{
	rig_each_version(hang_in_syncs);
}

static struct call *put_stable_write(const struct actor *actor, uint32_t slot,
				     const struct fh *file)
{
	struct call *call = call_new(actor->client);

	if (actor->session)
		*v4_put_write(v4_put_fh(v4_sequence(call, actor->session, slot, true), file), NULL,
			      slot, 1, WRITE_FILE_SYNC) = 'x';
	else
		*v3_put_write(call, file, slot, 1, WRITE_FILE_SYNC) = 'x';
	return call;
}

static void hang_in_writes(const struct actor *actor)
{
	struct fh hung = rig_export(rig_mount_point().s), file;
	struct call *calls[MKDIRS];
	size_t refused = 0;

	assert_ok(act_create(actor, &hung, "file", FT_REG, NULL, &file));
	gate_shut(GATE_SYNC);
	for (size_t i = 0; i < MKDIRS; i++)
		rig_send(calls[i] = put_stable_write(actor, i, &file));
	for (size_t i = FEW; i < MKDIRS; i++)
		assert_non_null(client_receive(actor->client, PATIENCE_MS));

	gate_open(GATE_SYNC);
	for (size_t i = 0; i < MKDIRS; i++) {
		uint32_t status = actor->session ? v4_first(calls[i], OP_WRITE)
						 : v3_get_write(calls[i], NULL);

		assert_true(status == ST_DELAY || status == ST_OK);
		refused += status == ST_DELAY;
	}
	assert_int_equal(refused, MKDIRS - FEW);
}

/* They would hold all of a session's slots, and so cut its client off from other exports. */
static void a_hung_disk_keeps_few_stable_writes_waiting(void)
{
	rig_each_version(hang_in_writes);
}

static void create_without_descriptors(const struct actor *actor)
{
	static const enum file_type types[] = { FT_DIR, FT_LNK, FT_FIFO, FT_REG };
	struct rlimit usual, none;
	struct fh made;

	must(prlimit(server->pid, RLIMIT_NOFILE, NULL, &usual));
	none = (struct rlimit){ 0, usual.rlim_max };
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		uint32_t status;

		assert_ok(act_setattr(actor, &root, V3_MODE(0777))); /* so that it is open */
		must(prlimit(server->pid, RLIMIT_NOFILE, &none, NULL));
		status = act_create(actor, &root, "new", types[i], "target", &made);
		must(prlimit(server->pid, RLIMIT_NOFILE, &usual, NULL));
		assert_int_equal(status, ST_DELAY);
		assert_false(local_exists("new"));
		assert_ok(act_create(actor, &root, "new", types[i], "target", &made));
		assert_ok(act_remove(actor, &root, "new", types[i]));
	}
}

static void a_creation_that_runs_out_of_descriptors_can_be_repeated(void)
{
	rig_each_version(create_without_descriptors);
}

static const struct wire_test tests[] = {
	WIRE_TEST(writers_who_wait_share_the_next_sync),
	WIRE_TEST(all_who_share_a_sync_hear_that_it_failed),
	WIRE_TEST(a_commit_waits_for_the_sync_of_an_idle_file),
	WIRE_TEST(a_repeated_create_syncs_what_the_first_left),
	WIRE_TEST(rarer_changes_wait_for_a_sync_too),
	WIRE_TEST(a_change_costs_one_sync_only_where_there_is_a_journal, .fresh = true),
	WIRE_TEST(a_sync_that_hangs_after_many_brief_ones_holds_up_no_other_call),
	WIRE_TEST(a_creation_that_runs_out_of_descriptors_can_be_repeated),
	WIRE_TEST(a_hung_disk_turns_away_only_changes_that_it_has_not_made, FEW_THREADS),
	WIRE_TEST(a_hung_disk_keeps_few_stable_writes_waiting, FEW_THREADS),
};

FAULTS_MAIN(tests)
