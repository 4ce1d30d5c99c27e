/*
 * NFSv4 in the shapes that Solaris and Linux send, where operations follow a chunk.
 *
 * Run: cell check guest plain
 * Run: cell check guest asan FORCE_DEFER=1
 */
#include <signal.h>
#include <unistd.h>

#include "tests/client/nfs4.h"
#include "tests/rdma/rig.h"

#define SOLARIS_TAG "twelve bytes"

enum {
	SOLARIS_REPLY_CHUNK = 8192,
	ATTR_LEASE_TIME = 10,
	ACE_COUNT = 83,
};

static struct fh root, whole, target, symlink_fh;

/* The library's reader wants an empty tag, so only the cases that read for themselves have one. */
static struct call *compound(const struct fh *fh)
{
	return v4_put_fh(v4_start(rig.call, 0), fh);
}

static struct call *with_reply_chunk(struct call *call)
{
	verbs_shape(call);
	verbs_add_reply(call, SEGMENTS(SOLARIS_REPLY_CHUNK));
	return call;
}

static void check_size(struct call *call, uint64_t size)
{
	get_attrs_begin(call, ATTR(SIZE));
	assert_int_equal(get_u64(call), size);
	get_end(call);
}

static void s_mount4(void **state)
{
	struct client *tcp = client_open(
		&(struct client_options){ .address = rig.options.address, .port = PORT_NFS });

	get_end(call_run(call_start(call_scratch(tcp), PROGRAM_NFS, 4, 0)));
	client_close(tcp);
	v4_op(compound(NULL), OP_GETFH);
	assert_int_equal(v4_run(with_reply_chunk(rig.call), OP_GETFH), ST_OK);
}

static void s_max_send(void **state)
{
	uint8_t send[VERBS_MAX_SEND];
	size_t len;

	v4_put_write(compound(&target), NULL, 0, 0, WRITE_UNSTABLE);
	len = 1024 - rig.call->out.len;
	memcpy(v4_put_write(compound(&target), NULL, 0, len, WRITE_UNSTABLE), rig.data, len);
	assert_int_equal(verbs_encode(with_reply_chunk(rig.call)->verbs, send), 1072);
	assert_int_equal(v4_run(rig.call, OP_WRITE), ST_OK);
	rig_check_target(len);
}

/* @cut is how much leaves the inline part: the data alone, or its pad too. */
static void write_in_chunk(size_t len, size_t cut, bool then_getattr)
{
	memcpy(v4_put_write(compound(&target), NULL, 0, len, WRITE_UNSTABLE), rig.data, len);
	if (then_getattr)
		put_bitmap(v4_op(rig.call, OP_GETATTR), ATTR(SIZE));
	rig_chunk_payload(with_reply_chunk(rig.call), cut, SEGMENTS(len));
	assert_int_equal(v4_run(rig.call, OP_WRITE), ST_OK);
	assert_int_equal(get_u32(rig.call), len);
	get_u32(rig.call);
	get_u64(rig.call);
	if (then_getattr) {
		assert_int_equal(v4_next(rig.call, OP_GETATTR), ST_OK);
		check_size(rig.call, len);
	}
	rig_check_inline(rig.call);
	rig_check_target(len);
}

static void s_write4(void **state)
{
	write_in_chunk(4109, 4109, false);
	write_in_chunk(4110, 4110, true);
}

static void l_write4(void **state)
{
	write_in_chunk(8193, 8196, true);
}

/* An ACL long enough to become a chunk, which is not an eligible argument; and then a mode. */
static void s_setattr_chunk(void **state)
{
	static const char *const who[] = { "OWNER@", "GROUP@" };
	size_t at;

	put_stateid(v4_op(compound(&target), OP_SETATTR), NULL);
	at = put_attrs_begin(rig.call, ATTR(ACL) | ATTR(MODE));
	put_u32(rig.call, ACE_COUNT);
	for (int i = 0; i < ACE_COUNT; i++) {
		put_u64(rig.call, 0); /* allow, with no flags */
		put_u32(rig.call, 1); /* reading data */
		put_string(rig.call, who[i % 2]);
	}
	put_u32(rig.call, 0440);
	put_attrs_end(rig.call, at);
	assert_int_equal(rig.call->out.len - at, 2000);

	verbs_add_read(with_reply_chunk(rig.call), at, at, SEGMENTS(2000));
	verbs_cut(rig.call, at, 2000);
	assert_int_equal(v4_run(rig.call, OP_SETATTR), ST_OK);
	assert_int_equal(local_stat(rig_path("target").s).st_mode & 0777, 0440);
	must(chmod(rig_path("target").s, 0644));
}

static void s_two_chunks(void **state)
{
	char name[101] = "", link[1026] = "", stored[sizeof(link)] = "";
	size_t link_at, name_at;

	memset(link, 'l', sizeof(link) - 1);
	memset(name, 'n', sizeof(name) - 1);
	put_u32(v4_op(compound(&root), OP_CREATE), FT_LNK);
	link_at = rig.call->out.len + sizeof(uint32_t);
	put_string(rig.call, link);
	name_at = rig.call->out.len + sizeof(uint32_t);
	put_string(rig.call, name);
	put_attrs_end(rig.call, put_attrs_begin(rig.call, 0));

	verbs_add_read(with_reply_chunk(rig.call), link_at, link_at, SEGMENTS(1025));
	verbs_add_read(rig.call, link_at + 7, name_at, SEGMENTS(100));
	verbs_cut(rig.call, name_at, 100);
	verbs_cut(rig.call, link_at, 1025);
	assert_int_equal(v4_run(rig.call, OP_CREATE), ST_OK);
	assert_int_equal(readlink(rig_path(name).s, stored, sizeof(stored)), 1025);
	assert_memory_equal(stored, link, 1025);
}

static void check_data(size_t offset, size_t len)
{
	get_bool(rig.call);
	assert_true(slice_equal(get_payload(rig.call), slice_make(rig.data + offset, len)));
}

static void s_read4(void **state)
{
	v4_put_read(compound(&whole), NULL, MiB - 30001, 32768);
	verbs_add_write(with_reply_chunk(rig.call), SEGMENTS(32768));
	assert_int_equal(v4_run(rig.call, OP_READ), ST_OK);
	check_data(MiB - 30001, 30001);
	rig_check_inline(rig.call);
}

static void expect_result(enum v4_op op)
{
	assert_int_equal(get_u32(rig.call), op);
	assert_int_equal(get_u32(rig.call), ST_OK);
}

static void s_setclientid(void **state)
{
	static const char id[] = "solaris\0\x02\0\0\x08\x01\xc0\0\x02\x01";
	struct session session = { .client = rig.client };
	struct v4_file file = { .access = SHARE_READ };
	struct call *call = call_start(rig.call, PROGRAM_NFS, 4, 1);
	uint64_t confirmation;

	put_string(call, SOLARIS_TAG);
	put_u32(call, 0);
	put_u32(call, 3);
	put_u32(call, OP_PUTROOTFH);
	put_u32(call, OP_GETATTR);
	put_bitmap(call, ATTR(LEASE_TIME));
	put_u32(call, OP_SETCLIENTID);
	put_u64(call, 1);
	put_opaque(call, id, sizeof(id));
	put_fixed(call, (uint32_t[4]){ 0 }, 4 * sizeof(uint32_t)); /* callback program 0, nowhere */

	assert_int_equal(get_u32(call_run(with_reply_chunk(call))), ST_OK);
	assert_true(slice_equal(get_opaque(call), slice_from_string(SOLARIS_TAG)));
	assert_int_equal(get_u32(call), 3);
	expect_result(OP_PUTROOTFH);
	expect_result(OP_GETATTR);
	get_attrs_begin(call, ATTR(LEASE_TIME));
	assert_true(get_u32(call) > 0);
	expect_result(OP_SETCLIENTID);
	session.clientid = get_u64(call);
	confirmation = get_u64(call);

	put_u64(v4_op(v4_start(call, 0), OP_SETCLIENTID_CONFIRM), session.clientid);
	put_u64(call, confirmation);
	assert_int_equal(v4_run(call, OP_SETCLIENTID_CONFIRM), ST_OK);
	assert_int_equal(v4_open(&session, &root, "whole", &file),
			 ST_OK); /* fails on a delegation */
	assert_int_equal(v4_close(&file), ST_OK);
}

static void multi_write(void **state)
{
	v4_put_read(compound(&whole), NULL, 0, 5001);
	v4_op(v4_put_fh(rig.call, &symlink_fh), OP_READLINK);
	v4_put_read(v4_put_fh(rig.call, &whole), NULL, 9, 7002);
	verbs_shape(rig.call);
	verbs_add_write(rig.call, SEGMENTS(5001));
	verbs_add_write(rig.call, NULL, 0);
	verbs_add_write(rig.call, SEGMENTS(7000, 1000));

	assert_int_equal(v4_run(rig.call, OP_READ), ST_OK);
	check_data(0, 5001);
	assert_int_equal(v4_next(rig.call, OP_READLINK), ST_OK);
	assert_true(slice_equal(get_payload(rig.call), slice_from_string(rig.link)));
	assert_int_equal(v4_next(rig.call, OP_READ), ST_OK);
	check_data(9, 7002);
	get_end(rig.call);
	assert_int_equal(rig.call->verbs->returned.writes[1].nsegments, 0);
	rig_check_lengths(&rig.call->verbs->returned.writes[2], SEGMENTS(7000, 2));
}

static struct call *provoke_callback(struct v4_file *holder, struct v4_file *waiter)
{
	assert_int_equal(v4_lock(holder, LOCK_EXCLUSIVE, WHOLE_FILE, NULL), ST_OK);
	assert_int_equal(v4_lock(waiter, LOCK_EXCLUSIVE_WAIT, WHOLE_FILE, NULL), ST_DENIED);
	assert_int_equal(v4_unlock(holder, WHOLE_FILE), ST_OK);
	while (TAILQ_EMPTY(&rig.client->callbacks))
		v3_null(rig.client);
	return TAILQ_FIRST(&rig.client->callbacks);
}

/* The session has one callback slot, so a second callback shows that the first reply arrived. */
static void l_backchannel(void **state)
{
	struct v4_file holder = { 0 }, waiter = { 0 };
	struct session session;

	verbs_earn_credits(rig.client, PROGRAM_NFS, 3);
	v4_login(&session, rig.client, 1, "backchannel");
	assert_int_equal(v4_open(&session, &root, "target", &holder), ST_OK);
	assert_int_equal(v4_open(&session, &root, "target", &waiter), ST_OK);
	for (int round = 0; round < 2; round++) {
		uint32_t xid = provoke_callback(&holder, &waiter)->xid, next = rig.client->next_xid;

		must(kill(rig.server->pid, SIGSTOP));
		rig.client->next_xid = xid;
		call_send(v3_put_read(rig.call, &rig.whole, 0, 32768));
		rig.client->next_xid = next;
		call_free(v4_await_callback(&session, CB_NOTIFY_LOCK, 0));
		verbs_await_sends(rig.client);
		must(kill(rig.server->pid, SIGCONT));
		rig_check_read(rig.call, 0, 32768);
		assert_int_equal(verbs_link(rig.client)->credits, 128);
	}
	assert_int_equal(server_stat(rig.server, "rdma_resent_calls"), 0);
}

static int as_solaris(void **state)
{
	rig.options.profile = VERBS_SOLARIS;
	return rig_connect(state);
}

static int as_linux(void **state)
{
	rig.options.profile = VERBS_LINUX;
	return rig_connect(state);
}

static int start(void **state)
{
	struct session session = { 0 };

	rig_start(VERBS_SOLARIS, PORT_RDMA, "");
	rig_connect(state);
	session.client = rig.client;
	assert_int_equal(v4_walk(&session, NULL, server_path(rig.server, "export").s, &root),
			 ST_OK);
	assert_int_equal(v4_walk(&session, &root, "whole", &whole), ST_OK);
	assert_int_equal(v4_walk(&session, &root, "target", &target), ST_OK);
	assert_int_equal(v4_walk(&session, &root, "link", &symlink_fh), ST_OK);
	return rig_disconnect(state);
}

int main(void)
{
#define TEST(name, profile) cmocka_unit_test_setup_teardown(name, profile, rig_disconnect)
	const struct CMUnitTest tests[] = {
		TEST(s_mount4, as_solaris),	 TEST(s_max_send, as_solaris),
		TEST(s_write4, as_solaris),	 TEST(s_setattr_chunk, as_solaris),
		TEST(s_two_chunks, as_solaris),	 TEST(s_read4, as_solaris),
		TEST(s_setclientid, as_solaris), TEST(l_write4, as_linux),
		TEST(multi_write, as_linux),	 TEST(l_backchannel, as_linux),
	};

	return cmocka_run_group_tests(tests, start, rig_stop);
}
