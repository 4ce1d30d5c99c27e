#include "tests/rdma/rig.h"

#include <unistd.h>

struct rig rig;

struct text rig_path(const char *name)
{
	return server_path(rig.server, text("export/%s", name).s);
}

static void make_files(void)
{
	random_fill(&rig.seed, rig.data, sizeof(rig.data));
	local_write(rig_path("whole").s, slice_make(rig.data, sizeof(rig.data)), 0644);
	local_write(rig_path("short").s, slice_make(rig.data, RIG_SHORT_SIZE), 0644);
	local_write(rig_path("target").s, slice_from_string(""), 0644);
	local_mkdir(rig_path("crowd").s, 0755);
	for (int i = 0; i < RIG_CROWD; i++)
		must(link(rig_path("short").s, rig_path(text("crowd/%040d", i).s).s));
	memset(rig.link, 'x', RIG_LINK_SIZE);
	must(symlink(rig.link, rig_path("link").s));
}

static void configure(const char *settings)
{
	bool twice = rig.server->force_defer_ms && !strstr(settings, "testing");

	server_set_settings(rig.server,
			    text("loops = 2; rdma_port = %u; %s %s", rig.options.port,
				 twice ? "testing = { defer_times = 2; };" : "", settings)
				    .s);
}

void rig_start(enum verbs_profile profile, uint16_t port, const char *settings)
{
	rig.seed = random_seed();
	rig.server = server_new();
	rig.server->transport = TRANSPORT_RDMA;
	rig.options = server_nfs_options(rig.server);
	rig.options.profile = profile;
	rig.options.port = port;
	make_files();
	configure(settings);
	server_start(rig.server);
	rig.root = server_mount(rig.server, "export");

	rig_connect(NULL);
	rig.whole = v3_walk(rig.client, &rig.root, "whole");
	rig.cut_short = v3_walk(rig.client, &rig.root, "short");
	rig.crowd = v3_walk(rig.client, &rig.root, "crowd");
	rig.symlink = v3_walk(rig.client, &rig.root, "link");
	rig.target = v3_walk(rig.client, &rig.root, "target");
	rig_disconnect(NULL);
}

void rig_restart(const char *settings)
{
	rig_disconnect(NULL);
	configure(settings);
	server_restart(rig.server);
	rig_connect(NULL);
}

void rig_await_idle(void)
{
	server_await_stat(rig.server, "rdma_devices", 0, 0);
	assert_int_equal(server_stat(rig.server, "rdma_registrations"), 0);
	assert_int_equal(server_stat(rig.server, "requests"), 0);
}

int rig_stop(void **state)
{
	rig_await_idle();
	server_free(rig.server);
	return 0;
}

int rig_connect(void **state)
{
	must(truncate(rig_path("target").s, 0));
	rig.client = client_open(&rig.options);
	rig.call = call_scratch(rig.client);
	return 0;
}

int rig_disconnect(void **state)
{
	unsigned int strays;

	v3_null(rig.client);
	strays = rig.client->strays;
	client_close(rig.client);
	assert_int_equal(strays, 0);
	return 0;
}

struct call *rig_read(struct call *call, const struct fh *fh, uint64_t offset, uint32_t count)
{
	verbs_shape(v3_put_read(call, fh, offset, count));
	return call;
}

struct call *rig_write(struct call *call, uint32_t count)
{
	memcpy(v3_put_write(call, &rig.target, 0, count, WRITE_UNSTABLE), rig.data, count);
	verbs_shape(call);
	return call;
}

static struct call *sent(struct call *call)
{
	if (call->verbs->state == VERBS_SHAPED)
		call_send(call);
	return call;
}

void rig_check_read(struct call *call, uint64_t offset, size_t len)
{
	struct v3_data data;

	assert_int_equal(v3_get_read(sent(call), &data), ST_OK);
	assert_int_equal(data.bytes.len, len);
	assert_true(slice_equal(data.bytes, slice_make(rig.data + offset, len)));
}

void rig_check_target(size_t len)
{
	assert_true(local_holds(rig_path("target").s, slice_make(rig.data, len)));
}

void rig_check_write(struct call *call, size_t len)
{
	struct v3_written written;

	assert_int_equal(v3_get_write(sent(call), &written), ST_OK);
	assert_int_equal(written.count, len);
	rig_check_target(len);
	must(truncate(rig_path("target").s, 0));
}

void rig_chunk_payload(struct call *call, size_t cut, const uint32_t *lengths, size_t count)
{
	verbs_add_read(call, call->payload_at, call->payload_at, lengths, count);
	verbs_cut(call, call->payload_at, cut);
}

void rig_make_long(struct call *call)
{
	call->verbs->sent.type = VERBS_NOMSG;
	verbs_add_read(call, 0, 0, SEGMENTS(call->out.len));
	verbs_cut(call, 0, call->out.len);
}

const uint32_t *rig_uneven(size_t total, size_t count)
{
	static uint32_t lengths[VERBS_MAX_SEGMENTS];

	for (size_t i = 0; i < count - 1; i++) {
		lengths[i] = 1 + random_below(&rig.seed, 2 * (total / (count - i)) - 1);
		total -= lengths[i];
	}
	lengths[count - 1] = total;
	return lengths;
}

void rig_check_lengths(const struct verbs_chunk *chunk, const uint32_t *lengths, size_t count)
{
	assert_int_equal(chunk->nsegments, count);
	for (size_t i = 0; i < count; i++)
		assert_int_equal(chunk->segments[i].length, lengths[i]);
}

void rig_check_inline(const struct call *call)
{
	assert_int_equal(call->verbs->returned.type, VERBS_MSG);
	assert_true(call->verbs->returned.has_reply);
	assert_int_equal(verbs_chunk_length(&call->verbs->returned.reply), 0);
}

size_t rig_count_entries(struct call *call)
{
	struct v3_listing listing = { 0 };
	struct v3_entry entry;
	size_t count = 0;

	assert_int_equal(v3_get_readdir(sent(call), &listing), ST_OK);
	while (v3_get_entry(call, &listing, &entry))
		count++;
	return count;
}
