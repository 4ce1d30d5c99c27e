/*
 * NFSv3 as the Solaris client speaks it, by the rules in its published source. The client's
 * profile fails any READ whose returned length is not rounded up, and any RDMA_ERROR.
 *
 * Run: cell check guest plain
 * Run: cell check guest asan FORCE_DEFER=1
 */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/rdma/rig.h"

enum {
	RPCBIND_PORT = 111,
	RPCBIND_GETADDR = 3,
	PROGRAM_NFS_ACL = 100227,
	ACL_GETACL = 1,
	ACL_EVERYTHING = 0xf,
	BURST = 40,
};

static pid_t rpcbind;

static struct client *open_socket(enum transport transport, uint16_t port)
{
	return client_open(&(struct client_options){
		.transport = transport, .address = rig.options.address, .port = port });
}

static uint16_t look_up_mount_port(void)
{
	struct client *client = open_socket(TRANSPORT_UDP, RPCBIND_PORT);
	struct call *call = call_start(call_scratch(client), RPCBPROG, RPCBVERS, RPCBIND_GETADDR);
	char address[64], *low, *high;

	put_u32(call, PROGRAM_MOUNT);
	put_u32(call, 3);
	put_string(call, "udp");
	put_string(call, "");
	put_string(call, "");
	get_string(call_run(call), address, sizeof(address));
	client_close(client);

	low = strrchr(address, '.');
	assert_non_null(low);
	high = memrchr(address, '.', low - address);
	return strtoul(high + 1, NULL, 10) << 8 | strtoul(low + 1, NULL, 10);
}

static void s_mount(void **state)
{
	struct client *client;
	uint32_t flavors;
	struct fh root;

	for (int64_t end = clock_ms() + PATIENCE_MS; !server_logged(rig.server, "registered with");
	     sleep_ms(50))
		expect(clock_ms() < end, "the daemon does not register with rpcbind");
	client = open_socket(TRANSPORT_UDP, look_up_mount_port());
	assert_int_equal(mnt_mount(client, server_path(rig.server, "export").s, &root, &flavors),
			 ST_OK);
	assert_true(flavors & 1U << AUTH_SYS);
	client_close(client);
	client = open_socket(TRANSPORT_TCP, PORT_NFS);
	v3_null(client);
	client_close(client);

	/* The export is "secure", and our source port is 20049. */
	assert_int_equal(v3_getattr(rig.client, &root, NULL), ST_OK);
	assert_in_range(verbs_link(rig.client)->read_depth, 1, 4);
}

static void s_burst(void **state)
{
	struct call *calls[BURST];

	must(kill(rig.server->pid, SIGSTOP));
	for (int i = 0; i < BURST; i++) {
		rig_write(calls[i] = call_new(rig.client), 4109);
		rig_chunk_payload(calls[i], 4109, SEGMENTS(4109));
		call_send(calls[i]);
	}
	assert_int_equal(verbs_link(rig.client)->in_flight, BURST);
	must(kill(rig.server->pid, SIGCONT));
	for (int i = 0; i < BURST; i++)
		assert_int_equal(v3_get_write(calls[i], NULL), ST_OK);
	rig_check_target(4109);
}

static void s_write_odd(void **state)
{
	for (uint32_t len = 4109; len <= 4112; len++) {
		rig_chunk_payload(rig_write(rig.call, len), len, SEGMENTS(len));
		assert_int_equal(rig.call->verbs->inline_part.len,
				 rig.call->payload_at + (4112 - len));
		rig_check_write(rig.call, len);
	}
}

static void s_write_small(void **state)
{
	rig_chunk_payload(rig_write(rig.call, 1000), 1000, SEGMENTS(1000));
	rig_check_write(rig.call, 1000);
}

static void s_long_call(void **state)
{
	rig_make_long(rig_write(rig.call, 4109));
	verbs_add_reply(rig.call, SEGMENTS(8192));
	rig_check_write(rig.call, 4109);
	rig_check_inline(rig.call);
}

static void s_read_short(void **state)
{
	verbs_add_write(rig_read(rig.call, &rig.cut_short, 0, 32768), SEGMENTS(32768));
	rig_check_read(rig.call, 0, RIG_SHORT_SIZE);
	rig_check_lengths(&rig.call->verbs->returned.writes[0], SEGMENTS(1004));
}

static void s_read_odd(void **state)
{
	verbs_add_write(rig_read(rig.call, &rig.whole, 0, 1001), SEGMENTS(1001, 8192));
	rig_check_read(rig.call, 0, 1001);
	rig_check_lengths(&rig.call->verbs->returned.writes[0], SEGMENTS(1001, 3));
}

static void s_read_eof(void **state)
{
	verbs_add_write(rig_read(rig.call, &rig.whole, MiB, 8192), SEGMENTS(8192));
	rig_check_read(rig.call, 0, 0);
	rig_check_lengths(&rig.call->verbs->returned.writes[0], SEGMENTS(0));

	verbs_add_write(rig_read(rig.call, &rig.crowd, 0, 8192), SEGMENTS(8192));
	call_send(rig.call);
	assert_int_not_equal(v3_get_read(rig.call, NULL), ST_OK);
	rig_check_lengths(&rig.call->verbs->returned.writes[0], SEGMENTS(0));
}

static void s_read_direct(void **state)
{
	rig_check_read(rig_read(rig.call, &rig.whole, 5, 723), 5, 723);
	assert_int_equal(rig.call->verbs->returned.type, VERBS_MSG);
}

static void s_readdir(void **state)
{
	for (int plus = 0; plus <= 1; plus++) {
		verbs_shape(v3_put_readdir(rig.call, &rig.crowd, plus, &(struct v3_listing){ 0 },
					   8192));
		verbs_add_reply(rig.call, SEGMENTS(8192));
		assert_in_range(rig_count_entries(rig.call), 20, RIG_CROWD - 1);
		assert_int_equal(rig.call->verbs->returned.type, VERBS_NOMSG);
	}
}

static void s_readlink(void **state)
{
	verbs_shape(v3_start(rig.call, V3_READLINK, &rig.symlink, NULL));
	verbs_add_reply(rig.call, SEGMENTS(8192));
	assert_int_equal(get_u32(call_run(rig.call)), ST_OK);
	assert_int_equal(rig.call->verbs->returned.type, VERBS_NOMSG);
	get_fixed(rig.call, get_left(rig.call) - sizeof(uint32_t) - RNDUP(RIG_LINK_SIZE));
	assert_true(slice_equal(get_opaque(rig.call), slice_from_string(rig.link)));
}

static void s_getacl(void **state)
{
	enum clnt_stat status;

	put_fh(call_start(rig.call, PROGRAM_NFS_ACL, 3, ACL_GETACL), &rig.whole);
	put_u32(rig.call, ACL_EVERYTHING);
	verbs_shape(rig.call);
	status = call_try(rig.call);
	assert_true(status == RPC_SUCCESS || status == RPC_PROGUNAVAIL);
	assert_in_range(rig.call->verbs->reply_size, 1, 1024);
}

/* Sending again deregisters the old handles, so a touch of one would break the connection. */
static void s_resend(void **state)
{
	struct call *write = call_new(rig.client);

	must(kill(rig.server->pid, SIGSTOP));
	call_send(v3_put_read(rig.call, &rig.whole, 0, 32768));
	memcpy(v3_put_write(write, &rig.target, 0, 4109, WRITE_UNSTABLE), rig.data, 4109);
	call_send(write);
	call_send(rig.call);
	call_send(write);
	verbs_await_sends(rig.client);
	must(kill(rig.server->pid, SIGCONT));
	rig_check_read(rig.call, 0, 32768);
	rig_check_write(write, 4109);
	assert_int_equal(server_stat(rig.server, "rdma_resent_calls"), 2);
}

static void rounding_can_be_turned_off(void **state)
{
	rig_restart("rdma_legacy = \"never\";");
	verbs_add_write(rig_read(rig.call, &rig.whole, 0, 1001), SEGMENTS(1001, 8192));
	call_run(rig.call);
	rig_check_lengths(&rig.call->verbs->returned.writes[0], SEGMENTS(1001, 0));
}

static int start(void **state)
{
	rpcbind = (pid_t)must(fork());
	if (rpcbind == 0) {
		execlp("rpcbind", "rpcbind", "-f", NULL);
		_exit(EXIT_FAILURE);
	}
	for (int64_t end = clock_ms() + PATIENCE_MS; !local_exists("/run/rpcbind.sock");
	     sleep_ms(50))
		expect(clock_ms() < end, "rpcbind does not start");

	/* Solaris calls from port 20049, so on one machine the server needs another. */
	rig_start(VERBS_SOLARIS, PORT_RDMA + 1, "");
	rig.options.source = rig.options.address;
	rig.options.source_port = PORT_RDMA;
	return 0;
}

static int stop(void **state)
{
	rig_stop(state);
	must(kill(rpcbind, SIGKILL));
	must(waitpid(rpcbind, NULL, 0));
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(s_mount),	 RIG_TEST(s_burst),
		RIG_TEST(s_write_odd),	 RIG_TEST(s_write_small),
		RIG_TEST(s_long_call),	 RIG_TEST(s_read_short),
		RIG_TEST(s_read_odd),	 RIG_TEST(s_read_eof),
		RIG_TEST(s_read_direct), RIG_TEST(s_readdir),
		RIG_TEST(s_readlink),	 RIG_TEST(s_getacl),
		RIG_TEST(s_resend),	 RIG_TEST(rounding_can_be_turned_off),
	};

	return cmocka_run_group_tests(tests, start, stop);
}
