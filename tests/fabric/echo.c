#include "tests/fabric/echo.h"

#include <event2/event.h>
#include <event2/thread.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "rpc/proto/dispatch.h"
#include "rpc/sched/reply.h"
#include "rpc/sched/xprt.h"
#include "tests/client/local.h"
#include "tests/fabric/fake/fake.h"
#include "xprt/tcp/tcp.h"

enum {
	TAIL = 0x7461696c,
	OVERHEAD = 64,
	FIRST_RDMA_PORT = 20049,
};

static int log_file;

static enum rpc_verdict echo_data(struct rpc_req *req)
{
	struct slice data = xdr_get_opaque(&req->args, RPC_MAX_PAYLOAD);
	uint32_t tail = xdr_get_u32(&req->args);
	int err;

	expect(!fake_peer_can_write(req->call.data), "a peer can change a call that is running");
	if (req->args.bad || xdr_left(&req->args) > 0)
		return RPC_GARBAGE;
	if (data.len > rpc_payload_room(req, 2 * XDR_UNIT))
		return RPC_SYSTEM_ERR;
	err = rpc_reply_reserve(req, data.len + OVERHEAD);
	if (err)
		return err == -EPARKED ? RPC_DEFER : RPC_SYSTEM_ERR;
	xdr_put_u32(&req->reply, (uint32_t)data.len);
	memcpy(rpc_payload_claim(req, data.len), data.data, data.len);
	xdr_put_u32(&req->reply, tail);
	return RPC_REPLY;
}

static enum rpc_verdict echo_fill(struct rpc_req *req)
{
	uint32_t len = xdr_get_u32(&req->args);
	int err = rpc_reply_reserve(req, len + OVERHEAD);

	if (err)
		return err == -EPARKED ? RPC_DEFER : RPC_SYSTEM_ERR;
	xdr_put_u32(&req->reply, len);
	memset(rpc_payload_claim(req, len), (uint8_t)req->xid, len);
	return RPC_REPLY;
}

static enum rpc_verdict echo_drop(struct rpc_req *req)
{
	return RPC_DROP;
}

static struct wait_reason callback_unsent = { .name = "callback" };

struct errand {
	struct rpc_task task;
	struct rpc_req *cause;
	struct waitq sent;
};

static_assert(sizeof(struct errand) <= RPC_PROGRAM_STATE, "it lives in the request");

static void send_callback(struct rpc_task *task)
{
	struct errand *errand = container_of(task, struct errand, task);
	struct rpc_req *cause = errand->cause;
	struct rpc_req *callback = rpc_req_new(cause->xprt);

	xdr_put_fixed(&callback->reply, cause->call.data, cause->call.len);
	callback->is_callback = true;
	cause->xprt->ops->send(cause->xprt, callback);
	waitq_wake_one(&errand->sent, 0);
}

static enum rpc_verdict echo_call_back(struct rpc_req *req)
{
	struct errand *errand = (struct errand *)req->program_state;

	if (req->runs > 1)
		return RPC_REPLY;
	errand->cause = req;
	waitq_init(&errand->sent, &callback_unsent);
	waitq_park(&errand->sent, &req->waiter, WAIT_FOREVER);
	rpc_loop_post(req->xprt->loop, &errand->task, send_callback);
	return RPC_DEFER;
}

static void *run_service(void *base)
{
	event_base_loop(base, EVLOOP_NO_EXIT_ON_EMPTY);
	return NULL;
}

static ssize_t write_twice(void *cookie, const char *data, size_t len)
{
	return write(log_file, data, len) < 0 ? -1 : write(STDERR_FILENO, data, len);
}

static void capture_log(void)
{
	log_file = (int)must(memfd_create("log", 0));
	stderr = fopencookie(NULL, "w", (cookie_io_functions_t){ .write = write_twice });
	setvbuf(stderr, NULL, _IOLBF, 0);
}

void echo_start(const struct rpc_settings *settings)
{
	static const struct rpc_proc procs[] = {
		[ECHO_NULL] = { "null", rpc_null, 0 },
		[ECHO_DATA] = { "data", echo_data, 0 },
		[ECHO_DROP] = { "drop", echo_drop, 0 },
		[ECHO_FILL] = { "fill", echo_fill, 0 },
		[ECHO_CALL_BACK] = { "call_back", echo_call_back, 0 },
	};
	static const struct rpc_program program = { .name = "echo",
						    .number = ECHO_PROGRAM,
						    .version = 1,
						    .procs = procs,
						    .nprocs = ARRAY_SIZE(procs) };
	struct event_base *service;
	union net_addr addr;
	pthread_t thread;

	xprt_rdma_init();
	capture_log();
	must(evthread_use_pthreads());
	service = event_base_new();
	rpc_program_add(&program);
	expect(rpc_start(settings, service) == 0, "the core does not start");
	expect(pthread_create(&thread, NULL, run_service, service) == 0, "no thread");
	addr_parse("127.0.0.1", &addr);
	addr_set_port(&addr, ECHO_TCP_PORT);
	expect(tcp_ops.listen(&addr) == 0, "cannot listen on TCP");
}

bool echo_logged(const char *phrase)
{
	static size_t seen;
	struct buffer log = local_read(text("/proc/self/fd/%d", log_file).s);
	char *found = strstr((char *)log.data + seen, phrase);

	if (found)
		seen = (size_t)(found - (char *)log.data) + strlen(phrase);
	free(log.data);
	return found;
}

uint16_t echo_listen(const char *address, const struct xprt_rdma_settings *settings, int wanted)
{
	static uint16_t next_port = FIRST_RDMA_PORT;
	union net_addr addr;
	int err;

	addr_parse(address, &addr);
	addr_set_port(&addr, next_port);
	xprt_rdma_configure(settings ?: &(struct xprt_rdma_settings)XPRT_RDMA_DEFAULT_SETTINGS);
	err = rdma_ops.listen(&addr);
	expect(err == wanted, "listening on %s: %s", address, strerror(-err));
	return next_port++;
}

struct client_options echo_options(const char *address, uint16_t port, enum verbs_profile profile)
{
	return (struct client_options){
		.transport = TRANSPORT_RDMA, .profile = profile, .address = address, .port = port
	};
}

struct call *echo_put(struct call *call, size_t len)
{
	uint64_t seed = call_start(call, ECHO_PROGRAM, 1, ECHO_DATA)->xid;

	random_fill(&seed, put_payload(call, len), len);
	put_u32(call, TAIL);
	call->result_max = len;
	call->reply_max = OVERHEAD;
	return call;
}

bool echo_check(struct call *call)
{
	struct slice sent = slice_make(call->out.data + call->payload_at, call->payload_len);

	if (call_wait(call, PATIENCE_MS) == RPC_CANTRECV)
		return false;
	expect(slice_equal(get_payload(call_finish(call)), sent), "%zu bytes came back changed",
	       sent.len);
	expect(get_u32(call) == TAIL, "the word after %zu bytes came back changed", sent.len);
	get_end(call);
	return true;
}

struct call *echo_put_fill(struct call *call, size_t len)
{
	put_u32(call_start(call, ECHO_PROGRAM, 1, ECHO_FILL), len);
	call->result_max = len;
	call->reply_max = OVERHEAD;
	return call;
}

void echo_check_fill(struct call *call)
{
	struct slice got = get_payload(call_finish(call));

	expect(got.len == call->result_max, "%zu bytes came", got.len);
	for (size_t i = 0; i < got.len; i++)
		expect(got.data[i] == (uint8_t)call->xid, "byte %zu is another reply's", i);
}

bool echo_exercise(struct client *client, size_t largest)
{
	static const size_t sizes[] = { 0, 1, 190, 723, 1001, 3000, 4109, 65536, 300001, MiB };
	struct call *calls[ARRAY_SIZE(sizes)];
	bool alive = true;

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		call_send(calls[i] = echo_put(call_new(client), MIN(sizes[i], largest)));
	for (size_t i = 0; i < ARRAY_SIZE(sizes) && alive; i++)
		alive = echo_check(calls[i]);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		call_free(calls[i]);
	return alive;
}

void echo_check_tcp(void)
{
	struct client *client = client_open(
		&(struct client_options){ .address = "127.0.0.1", .port = ECHO_TCP_PORT });

	expect(echo_exercise(client, 8 * KiB), "TCP has suffered");
	client_close(client);
}

struct xprt_rdma_stats echo_stats(void)
{
	struct xprt_rdma_stats stats;

	xprt_rdma_stats_read(&stats);
	return stats;
}
