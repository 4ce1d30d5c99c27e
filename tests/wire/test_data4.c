/*
 * NFSv4.2's ways with file content: holes, and copies made on the server.
 *
 * Run: wire_cells tcp
 */
#include "tests/faults/rig.h"

/* --force-defer also slows each step of an asynchronous copy. */
#define SLOW_COPY .defer_ms = 20

enum {
	CONTENT_DATA = 0,
	CONTENT_HOLE = 1,
	BLOCK = 64 * 1024,
	COPY_STEP = 4 << 20, /* how much the server copies between looks for a cancellation */
};

/* A file that is a hole but for a block of noise at each of @offsets. */
static struct v4_file *sparse_file(struct session *session, const char *name, off_t size,
				   const off_t *offsets, size_t count)
{
	int fd = must(open(name, O_WRONLY | O_CREAT, 0644));

	must(ftruncate(fd, size));
	for (size_t i = 0; i < count; i++)
		must(pwrite(fd, noise(BLOCK).data, BLOCK, offsets[i]));
	close(fd);
	return open4(session, name);
}

/* Lays one READ_PLUS over @image, and returns how far it got. Adds the holes' sizes to *@holes. */
static size_t read_plus(struct v4_file *file, size_t at, struct buffer *image, size_t *holes)
{
	struct call *call = v4_begin(file->session, &file->fh);
	bool eof;

	put_stateid(v4_op(call, OP_READ_PLUS), &file->stateid);
	put_u64(call, at);
	put_u32(call, io_max);
	call->reply_max += io_max;
	assert_ok(v4_run(call, OP_READ_PLUS));
	eof = get_bool(call);
	for (uint32_t parts = get_u32(call); parts; parts--) {
		uint32_t kind = get_u32(call);
		uint64_t offset = get_u64(call), end;

		if (kind == CONTENT_HOLE) {
			/* It may be given whole, from before the range to past it (RFC
			 * 7862, 15.10.3). */
			end = offset + get_u64(call);
			assert_true(offset <= at && end > at && end <= image->len);
			memset(image->data + at, 0, end - at);
			*holes += end - at;
		} else {
			struct slice data = get_opaque(call);

			end = offset + data.len;
			assert_true(kind == CONTENT_DATA && offset == at && end <= image->len);
			memcpy(image->data + at, data.data, data.len);
		}
		at = end;
	}
	get_end(call);
	assert_int_equal(eof, at == image->len);
	return at;
}

static void read_plus_reports_holes(void)
{
	const off_t offsets[] = { 2 * BLOCK, 3 * BLOCK, 1 * MiB - BLOCK / 2, 2 * MiB };
	struct buffer image = { .len = 4 * MiB + 3 };
	struct v4_file *file =
		sparse_file(log_in(2), "file", image.len, offsets, ARRAY_SIZE(offsets));
	size_t holes = 0;

	image.data = memset(test_memory(image.len), 'x', image.len);
	for (size_t at = 0, next; at < image.len; at = next) {
		next = read_plus(file, at, &image, &holes);
		assert_true(next > at);
	}
	assert_true(local_holds("file", slice_make(image.data, image.len)));
	assert_in_range(holes, 2 * MiB, image.len - ARRAY_SIZE(offsets) * BLOCK);
	assert_int_equal(read_plus(file, image.len, &image, &holes), image.len);
}

static void read_plus_reports_holes_under_direct_read(void)
{
	export_to("*(rw,no_root_squash,direct_read)");
	read_plus_reports_holes();
}

/* What write_response4 says. */
struct copied {
	bool later;
	struct stateid stateid;
	uint64_t count;
};

static void get_copied(struct call *call, struct copied *copied)
{
	copied->later = get_bool(call);
	if (copied->later)
		get_stateid(call, &copied->stateid);
	copied->count = get_u64(call);
	assert_in_range(get_u32(call), WRITE_UNSTABLE, WRITE_FILE_SYNC);
	get_u64(call);
}

static uint32_t copy(struct v4_file *from, struct v4_file *to, struct v4_range range,
		     bool synchronous, struct copied *copied)
{
	struct call *call = v4_op(v4_begin(from->session, &from->fh), OP_SAVEFH);
	uint32_t status;

	put_stateid(v4_op(v4_put_fh(call, &to->fh), OP_COPY), &from->stateid);
	put_stateid(call, &to->stateid);
	put_u64(call, range.offset);
	put_u64(call, 0);
	put_u64(call, range.length);
	put_u32(call, true); /* consecutive */
	put_u32(call, synchronous);
	put_u32(call, 0); /* no other server */
	*copied = (struct copied){ 0 };
	status = v4_run(call, OP_COPY);
	if (status == ST_OK)
		get_copied(call, copied);
	return status;
}

static struct call *begin_offload(struct v4_file *to, enum v4_op op, const struct copied *copied)
{
	struct call *call = v4_begin(to->session, &to->fh);

	put_stateid(v4_op(call, op), &copied->stateid);
	return call;
}

static void a_small_copy_is_done_at_once(void)
{
	struct session *session = log_in(2);
	struct slice content = noise(100003);
	struct v4_file *from, *to = open4(session, "to"), reader = { .access = SHARE_READ };
	struct copied copied;

	local_write("from", content, 0644);
	from = open4(session, "from");
	assert_ok(copy(from, to, (struct v4_range){ 3, 0 }, false, &copied));
	assert_true(!copied.later && copied.count == content.len - 3);
	assert_true(local_holds("to", slice_make(content.data + 3, content.len - 3)));

	assert_int_equal(copy(from, to, (struct v4_range){ 3, content.len }, true, &copied),
			 ST_INVAL);
	assert_ok(v4_open(session, &from->fh, NULL, &reader));
	assert_int_not_equal(copy(to, &reader, (struct v4_range){ 0, 0 }, true, &copied), ST_OK);
	assert_true(local_holds("from", content));
}

/* Returns how much has been copied, and in *@ended whether that is all. */
static uint64_t progress(struct v4_file *to, const struct copied *started, bool *ended)
{
	struct call *call = begin_offload(to, OP_OFFLOAD_STATUS, started);
	uint64_t count;

	assert_ok(v4_run(call, OP_OFFLOAD_STATUS));
	count = get_u64(call);
	*ended = get_bool(call);
	if (*ended)
		assert_ok(get_u32(call));
	get_end(call);
	return count;
}

static void a_large_copy_reports_by_callback(void)
{
	struct session *session = log_in(2);
	struct slice content = noise(17 * MiB + 1);
	struct v4_file *to = open4(session, "to");
	struct copied started, finished;
	struct stateid stateid;
	struct call *callback;
	struct fh fh;

	local_write("from", content, 0644);
	assert_ok(copy(open4(session, "from"), to, (struct v4_range){ 0, 0 }, false, &started));
	assert_true(started.later);

	callback = v4_await_callback(session, CB_OFFLOAD, PATIENCE_MS);
	assert_non_null(callback);
	get_fh(callback, &fh);
	assert_true(fh_equal(&fh, &to->fh));
	get_stateid(callback, &stateid);
	assert_memory_equal(&stateid, &started.stateid, sizeof(stateid));
	assert_ok(get_u32(callback));
	get_copied(callback, &finished);
	get_end(callback);
	assert_int_equal(finished.count, content.len);
	assert_true(local_holds("to", content));

	/* RFC 7862, 4.8: the answer to the callback ends the stateid. */
	AWAIT(v4_run(begin_offload(to, OP_OFFLOAD_STATUS, &started), OP_OFFLOAD_STATUS) ==
	      ST_BAD_STATEID);
}

/* Starts a copy that would take ten seconds and more, and returns once it has made some way. */
static struct v4_file *start_endless_copy(struct copied *started)
{
	struct session *session = log_in(2);
	struct v4_file *from = sparse_file(session, "from", 2L << 30, NULL, 0);
	struct v4_file *to = open4(session, "to");
	bool ended;

	assert_ok(copy(from, to, (struct v4_range){ 0, 0 }, false, started));
	assert_true(started->later);
	for (int64_t deadline = clock_ms() + PATIENCE_MS; !progress(to, started, &ended);)
		assert_true(clock_ms() < deadline);
	assert_false(ended);
	return to;
}

static void assert_copy_has_stopped(off_t slack)
{
	off_t size = local_stat("to").st_size;

	sleep_ms(2 * SILENCE_MS);
	assert_in_range(local_stat("to").st_size, size, size + slack);
}

static void a_copy_can_be_cancelled_by_its_client_alone(void)
{
	struct copied started;
	struct v4_file *to = start_endless_copy(&started),
		       *rival = open4(log_in_from(BETA, 2), "to");
	bool ended;

	assert_int_equal(
		v4_run(begin_offload(rival, OP_OFFLOAD_CANCEL, &started), OP_OFFLOAD_CANCEL),
		ST_BAD_STATEID);
	to->session->client->cred = cred_sys(BOB, BOB);
	assert_int_equal(v4_run(begin_offload(to, OP_OFFLOAD_CANCEL, &started), OP_OFFLOAD_CANCEL),
			 ST_BAD_STATEID);
	to->session->client->cred = cred_sys(0, 0);
	progress(to, &started, &ended);
	assert_false(ended);

	assert_ok(v4_run(begin_offload(to, OP_OFFLOAD_CANCEL, &started), OP_OFFLOAD_CANCEL));
	assert_copy_has_stopped(0);
	assert_null(v4_await_callback(to->session, CB_OFFLOAD, 0));
}

static void a_copy_ends_with_its_export(void)
{
	struct copied started;

	start_endless_copy(&started);
	use_exports("");
	assert_copy_has_stopped(COPY_STEP);
}

static void the_daemon_stops_during_a_copy(void)
{
	struct copied started;

	start_endless_copy(&started);
	server_stop(server);
}

static const struct wire_test tests[] = {
	WIRE_TEST(read_plus_reports_holes),
	WIRE_TEST(read_plus_reports_holes_under_direct_read),
	WIRE_TEST(a_small_copy_is_done_at_once),
	WIRE_TEST(a_large_copy_reports_by_callback, SLOW_COPY),
	WIRE_TEST(a_copy_can_be_cancelled_by_its_client_alone, SLOW_COPY),
	WIRE_TEST(a_copy_ends_with_its_export, SLOW_COPY),
	WIRE_TEST(the_daemon_stops_during_a_copy, SLOW_COPY),
};

WIRE_MAIN(tests)
