/*
 * Attributes from before a change are given where they can be proved, and only where they are true.
 *
 * Run: wire_cells tcp udp
 */
#include "tests/client/local.h"
#include "tests/harness/harness.h"

enum {
	RIVALS = 8,
	ROUNDS = 40,
};

/* With coarse timestamps, the test's local changes leave a provisional ctime for a tick. */
static void let_tick_end(void)
{
	sleep_ms(20);
}

/* The client's own rule: @wcc must start where @cached ended. */
static void assert_follows(struct v3_attr *cached, const struct v3_wcc *wcc)
{
	assert_true(wcc->before.present && wcc->after.present);
	assert_int_equal(wcc->before.size, cached->size);
	assert_memory_equal(&wcc->before.mtime, &cached->mtime, sizeof(cached->mtime));
	assert_memory_equal(&wcc->before.ctime, &cached->ctime, sizeof(cached->ctime));
	*cached = wcc->after;
}

static void v3_changes_form_a_chain(void)
{
	struct v3_object file, dir, other;
	struct v3_wcc wcc[2];
	struct v3_attr top;

	let_tick_end();
	assert_ok(v3_getattr(client, &root, &top));
	assert_ok(v3_create(client, &root, "file", CREATE_GUARDED, V3_MODE(0644), &file));
	assert_follows(&top, &file.dir);
	assert_ok(v3_mkdir(client, &root, "dir", V3_MODE(0755), &dir));
	assert_follows(&top, &dir.dir);
	assert_ok(v3_setattr(client, &dir.fh, V3_MODE(0700), NULL, wcc));
	assert_follows(&dir.attr, wcc);
	assert_ok(v3_link(client, &file.fh, &root, "link", &other));
	assert_follows(&top, &other.dir);
	assert_ok(v3_rename(client, &root, "link", &dir.fh, "moved", wcc));
	assert_follows(&top, &wcc[0]);
	assert_follows(&dir.attr, &wcc[1]);
	assert_ok(v3_remove(client, &root, "file", wcc));
	assert_follows(&top, wcc);
	assert_attr_matches(&top, ".");
}

static void failed_changes_do_not_break_the_chain(void)
{
	const struct fh *file = make_file("file", TEXT, 0644), *dir = make_dir("dir", 0755);
	struct v3_object made;
	struct v3_wcc wcc[2];
	struct v3_attr top;

	local_write("dir/inner", TEXT, 0644);
	let_tick_end();
	assert_ok(v3_getattr(client, &root, &top));
	assert_int_equal(v3_mkdir(client, &root, "dir", V3_MODE(0755), &made), ST_EXIST);
	assert_int_equal(v3_link(client, file, &root, "dir", &made), ST_EXIST);
	assert_int_equal(v3_remove(client, &root, "absent", NULL), ST_NOENT);
	assert_int_equal(v3_rmdir(client, &root, "dir", NULL), ST_NOTEMPTY);
	assert_int_equal(v3_rename(client, &root, "absent", dir, "inner", wcc), ST_NOENT);
	assert_ok(v3_rename(client, &root, "file", &root, "file", wcc));

	assert_ok(v3_rename(client, dir, "inner", &root, "file", wcc));
	assert_true(wcc[0].before.present);
	assert_follows(&top, &wcc[1]);
}

static void change_that_fails_halfway_is_not_claimed(void)
{
	const struct v3_sattr too_large = { .set = SET_SIZE, .size = UINT64_C(1) << 63 };
	struct v3_object made;

	let_tick_end();
	assert_int_equal(v3_create(client, &root, "file", CREATE_GUARDED, &too_large, &made),
			 ST_FBIG);
	assert_false(made.dir.before.present);
}

struct change_info {
	bool atomic;
	uint64_t before, after;
};

static struct change_info mkdir4(struct session *session, const struct fh *dir, const char *name)
{
	struct call *call = v4_begin(session, dir);
	struct change_info info;

	v4_put_mkdir(call, name);
	assert_ok(v4_run(call, OP_CREATE));
	info.atomic = get_bool(call);
	info.before = get_u64(call);
	info.after = get_u64(call);
	return info;
}

static void v4_changes_form_a_chain(void)
{
	struct change_info first, second;
	struct session *session;
	const struct fh *top;

	let_tick_end();
	session = log_in(1);
	top = handle4(session, "");
	first = mkdir4(session, top, "first");
	second = mkdir4(session, top, "second");
	assert_true(first.atomic && second.atomic);
	assert_int_equal(second.before, first.after);
	assert_int_not_equal(second.after, second.before);
}

static void an_exclusive_export_needs_no_proof(void)
{
	const struct fh *file = make_file("old", TEXT, 0644);
	struct v3_attr cached;
	struct v3_wcc wcc;

	assert_ok(v3_setattr(client, file, V3_MODE(0600), NULL, &wcc));
	assert_false(wcc.before.present);
	cached = wcc.after;
	export_to("*(rw,no_root_squash,exclusive)");
	assert_ok(v3_setattr(client, file, V3_MODE(0644), NULL, &wcc));
	assert_follows(&cached, &wcc);
	v3_changes_form_a_chain();
}

/* Each MKDIR adds a link to its parent, so two that were each alone cannot end on one count. */
static void overlapping_changes_are_not_claimed(void)
{
	bool claimed[2 + RIVALS * ROUNDS + 1] = { 0 };
	struct call *calls[RIVALS];

	let_tick_end();
	for (size_t i = 0; i < RIVALS; i++)
		calls[i] = call_new(connect_another());
	for (int round = 0; round < ROUNDS; round++) {
		for (size_t i = 0; i < RIVALS; i++) {
			v3_start(calls[i], V3_MKDIR, &root, text("%d.%zu", round, i).s);
			v3_put_sattr(calls[i], V3_MODE(0755));
			call_send(calls[i]);
			assert_true(client_flush(calls[i]->client, PATIENCE_MS));
		}
		for (size_t i = 0; i < RIVALS; i++) {
			struct v3_object made;

			assert_ok(v3_get_created(calls[i], &made));
			if (!made.dir.before.present)
				continue;
			assert_in_range(made.dir.after.nlink, 3, ARRAY_SIZE(claimed) - 1);
			assert_false(claimed[made.dir.after.nlink]);
			claimed[made.dir.after.nlink] = true;
		}
	}
}

/* A daemon that has heard of the last test's local changes would withhold its first claim. */
static const struct wire_test tests[] = {
	WIRE_TEST(v3_changes_form_a_chain, .fresh = true),
	WIRE_TEST(failed_changes_do_not_break_the_chain, .fresh = true),
	WIRE_TEST(change_that_fails_halfway_is_not_claimed),
	WIRE_TEST(v4_changes_form_a_chain, .only = ON_CONNECTIONS, .fresh = true),
	WIRE_TEST(an_exclusive_export_needs_no_proof, .fresh = true),
	WIRE_TEST(overlapping_changes_are_not_claimed, .settings = "loops = 2;"),
};

WIRE_MAIN(tests)
