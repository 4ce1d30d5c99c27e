/*
 * The client machines' rpcbind, lockd and statd: one libtirpc server on port 111, in a thread of
 * its own. It passes what it hears to the test through a pipe.
 */
#include <fcntl.h>
#include <netdb.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/side/nlm.h"

static int heard[2];
static atomic_uint answer, queries;
static atomic_bool is_registered;

static bool_t xdr_nothing(XDR *xdrs, ...)
{
	return TRUE;
}

static bool_t xdr_cookie(XDR *xdrs, struct called *called)
{
	char *bytes = (char *)called->cookie;

	return xdr_bytes(xdrs, &bytes, &called->cookie_len, sizeof(called->cookie));
}

static bool_t xdr_name(XDR *xdrs, struct called *called)
{
	char *name = called->name.s;

	return xdr_string(xdrs, &name, sizeof(called->name.s) - 1);
}

static bool_t xdr_result(XDR *xdrs, struct called *called)
{
	return xdr_cookie(xdrs, called) && xdr_uint32_t(xdrs, &called->status);
}

static bool_t xdr_grant(XDR *xdrs, struct called *called)
{
	char owner[MAX_NETOBJ_SZ], *fh = (char *)called->fh.data;
	struct netobj oh = { .n_bytes = owner };
	bool_t exclusive = FALSE;
	bool_t good = xdr_cookie(xdrs, called) && xdr_bool(xdrs, &exclusive) &&
		      xdr_name(xdrs, called) && xdr_bytes(xdrs, &fh, &called->fh.len, FH_MAX) &&
		      xdr_netobj(xdrs, &oh) && xdr_uint32_t(xdrs, &called->svid) &&
		      xdr_uint64_t(xdrs, &called->offset) && xdr_uint64_t(xdrs, &called->len);

	called->exclusive = exclusive;
	return good;
}

static bool_t xdr_notice(XDR *xdrs, struct called *called)
{
	return xdr_name(xdrs, called) && xdr_uint32_t(xdrs, &called->status);
}

static void on_query(struct svc_req *request, SVCXPRT *xprt)
{
	u_long port = is_registered ? PMAPPORT : 0;
	char *address = port ? "::1.0.111" : "";

	if (request->rq_vers == PMAPVERS)
		svc_sendreply(xprt, (xdrproc_t)xdr_u_long, &port);
	else
		svc_sendreply(xprt, (xdrproc_t)xdr_wrapstring, &address);
	queries++;
}

static void on_call(struct svc_req *request, SVCXPRT *xprt)
{
	struct called called = { .program = request->rq_prog, .procedure = request->rq_proc };
	const struct netbuf *from = svc_getrpccaller(xprt);
	bool notice = called.program == PROGRAM_NSM;
	int type = 0;

	getnameinfo(from->buf, from->len, called.from.s, sizeof(called.from.s), NULL, 0,
		    NI_NUMERICHOST);
	getsockopt(xprt->xp_fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){ sizeof(type) });
	called.datagram = type == SOCK_DGRAM;
	expect(svc_getargs(xprt,
			   notice			  ? (xdrproc_t)xdr_notice
			   : called.procedure > LOCKD_RES ? (xdrproc_t)xdr_result
							  : (xdrproc_t)xdr_grant,
			   &called),
	       "the server's call does not decode");
	if (notice) {
		svc_sendreply(xprt, xdr_nothing, NULL);
	} else if (called.procedure == LOCKD_GRANTED) {
		called.status = answer;
		svc_sendreply(xprt, (xdrproc_t)xdr_result, &called);
	}
	must(write(heard[1], &called, sizeof(called)));
}

static void listen_at(const char *address, int type)
{
	struct addrinfo hints = { .ai_flags = AI_NUMERICHOST, .ai_socktype = type }, *found;
	SVCXPRT *xprt;
	int fd;

	expect(getaddrinfo(address, "111", &hints, &found) == 0, "bad address %s", address);
	fd = must(socket(found->ai_family, type | SOCK_CLOEXEC, 0));
	must(bind(fd, found->ai_addr, found->ai_addrlen));
	freeaddrinfo(found);
	if (type == SOCK_STREAM)
		must(listen(fd, SOMAXCONN));
	xprt = type == SOCK_STREAM ? svc_vc_create(fd, 0, 0) : svc_dg_create(fd, 0, 0);
	expect(xprt && svc_reg(xprt, PMAPPROG, PMAPVERS, on_query, NULL) &&
		       svc_reg(xprt, RPCBPROG, RPCBVERS, on_query, NULL) &&
		       svc_reg(xprt, PROGRAM_NLM, 4, on_call, NULL) &&
		       svc_reg(xprt, PROGRAM_NSM, 1, on_call, NULL),
	       "cannot serve at %s", address);
}

static void *serve(void *unused)
{
	svc_run();
	return NULL;
}

static bool take(struct called *called, int timeout_ms)
{
	return poll(&(struct pollfd){ heard[0], POLLIN, 0 }, 1, timeout_ms) == 1 &&
	       read(heard[0], called, sizeof(*called)) == sizeof(*called);
}

void peers_reset(void)
{
	const char *addresses[] = { host_address(ALPHA), host_address(BETA), "::1" };
	static pthread_t thread;
	struct called called;

	answer = LCK_GRANTED;
	is_registered = true;
	if (!thread) {
		must(pipe2(heard, O_CLOEXEC));
		for (size_t i = 0; i < ARRAY_SIZE(addresses); i++) {
			listen_at(addresses[i], SOCK_STREAM);
			listen_at(addresses[i], SOCK_DGRAM);
		}
		expect(pthread_create(&thread, NULL, serve, NULL) == 0, "no thread");
	}
	while (take(&called, 0))
		continue;
}

void peers_answer(uint32_t status)
{
	answer = status;
}

void peers_register(bool registered)
{
	is_registered = registered;
	queries = 0;
}

void peers_await_query(void)
{
	for (int64_t deadline = clock_ms() + PATIENCE_MS; !queries; sleep_ms(10))
		expect(clock_ms() < deadline, "the server does not ask rpcbind");
}

struct called peers_await(uint32_t program, uint32_t procedure)
{
	struct called called = { 0 };

	expect(take(&called, PATIENCE_MS), "the server does not call");
	assert_int_equal(called.program, program);
	assert_int_equal(called.procedure, procedure);
	return called;
}

void peers_expect_silence(void)
{
	struct called called;

	expect(!take(&called, SILENCE_MS), "the server called procedure %u of program %u",
	       called.procedure, called.program);
}
