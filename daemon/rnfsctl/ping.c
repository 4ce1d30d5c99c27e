/* See ping.h. It needs no daemon on this machine, and works with any NFS server. */
#include "daemon/rnfsctl/ping.h"

#include <getopt.h>
#include <netdb.h>
#include <stdarg.h>
#include <stdlib.h>

#include "daemon/rnfsctl/client.h"
#include "rpc/proto/wire.h"
#include "rpc/util/log.h"

enum {
	NFS_PROGRAM = 100003,
	FIRST_VERSION_TRIED = 3,
	MAX_VERIFIER = 400,
};

static const struct ping_transport *const transports[] = { &ping_rdma, &ping_tcp, &ping_udp };

static double elapsed_ms(const struct ping *ping)
{
	int64_t microseconds = (clock_ns() - ping->step_began) / 1000;

	return (double)microseconds / 1000;
}

bool ping_step(struct ping *ping, const char *step, bool good, const char *format, ...)
{
	double ms = elapsed_ms(ping);
	char text[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	json_array_append_new(
		json_object_get(ping->result, "steps"),
		json_pack("{ss sb sf ss}", "step", step, "ok", good, "ms", ms, "detail", text));
	if (!ping->quiet) {
		printf("%-8s %-6s %9.3f ms  %s\n", step, good ? "ok" : "FAILED", ms, text);
		fflush(stdout);
	}
	ping->step_began = clock_ns();
	return good;
}

struct slice ping_encode_null(uint32_t xid, uint32_t version, uint32_t flavor,
			      uint8_t to[PING_MAX_MESSAGE])
{
	const uint32_t words[] = {
		xid,
		RPC_MSG_CALL,
		RPC_PROTOCOL_VERSION,
		NFS_PROGRAM,
		version,
		0,
		flavor,
		0,
		RPC_AUTH_NONE,
		0,
	};
	struct xdr_out out = xdr_out_make(to, PING_MAX_MESSAGE);

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		xdr_put_u32(&out, words[i]);
	return xdr_written(&out);
}

/* Returns what is wrong, or NULL. If it is the version, sets @version to the server's highest. */
static const char *judge_reply(struct slice reply, uint32_t xid, uint32_t *version)
{
	struct xdr_in in = xdr_in_make(reply);
	uint32_t status;

	if (xdr_get_u32(&in) != xid || xdr_get_u32(&in) != RPC_MSG_REPLY)
		return "the answer is not an RPC reply to our call";
	if (xdr_get_u32(&in) != RPC_MSG_ACCEPTED)
		return "the server denied the call";
	xdr_get_u32(&in);
	xdr_get_opaque(&in, MAX_VERIFIER);
	status = xdr_get_u32(&in);
	if (in.bad)
		return "the reply is cut short";
	if (status == RPC_ACCEPT_PROG_MISMATCH) {
		xdr_get_u32(&in);
		*version = xdr_get_u32(&in);
	}
	return status == RPC_ACCEPT_SUCCESS ? NULL
					    : "an RPC server answers, but does not serve NFS";
}

static bool call_null(struct ping *ping, const struct ping_transport *transport, void *connection)
{
	uint8_t call[PING_MAX_MESSAGE], reply[PING_MAX_MESSAGE];
	uint32_t version = FIRST_VERSION_TRIED, tried;
	const char *fault;

	do {
		uint32_t xid = (uint32_t)(ping->step_began = clock_ns());
		ssize_t len;

		tried = version;
		len = transport->exchange(ping, connection,
					  ping_encode_null(xid, version, RPC_AUTH_NONE, call),
					  reply);
		fault = len < 0 ? strerror((int)-len)
				: judge_reply(slice_make(reply, (size_t)len), xid, &version);
	} while (tried == FIRST_VERSION_TRIED && version != tried);
	if (fault)
		return ping_step(ping, "NULL", false, "%s", *ping->fault ? ping->fault : fault);

	json_object_update_new(ping->result, json_pack("{sI sf}", "version", (json_int_t)version,
						       "round_trip_ms", elapsed_ms(ping)));
	return ping_step(ping, "NULL", true, "round trip to NFS version %u%s", version,
			 ping->detail);
}

static bool run(struct ping *ping, const struct ping_transport *transport, uint16_t port)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM }, *found;
	void *connection;
	bool good;
	int err;

	ping->step_began = clock_ns();
	err = getaddrinfo(ping->host, NULL, &hints, &found);
	if (err)
		return ping_step(ping, "address", false, "cannot look up the host: %s",
				 gai_strerror(err));
	ping->server = addr_from(found->ai_addr);
	freeaddrinfo(found);
	addr_set_port(&ping->server, port ?: transport->port);
	json_object_set_new(ping->result, "server", json_string(addr_endpoint(&ping->server).text));

	connection = transport->open(ping);
	if (!connection)
		return false;
	good = call_null(ping, transport, connection);
	transport->close(connection);
	return good;
}

static const struct ping_transport *transport_named(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(transports); i++) {
		if (strcmp(transports[i]->name, name) == 0)
			return transports[i];
	}
	return NULL;
}

static bool parse_port(const char *text, uint16_t *port)
{
	char *end;
	long number = strtol(text, &end, 10);

	*port = (uint16_t)number;
	return !*end && number > 0 && number <= UINT16_MAX;
}

/* Returns the transport, or NULL if the arguments are wrong. */
static const struct ping_transport *parse_arguments(int argc, char **argv, struct ping *ping,
						    uint16_t *port)
{
	static const struct option options[] = {
		{ "proto", required_argument, NULL, 't' },
		{ "port", required_argument, NULL, 'p' },
		{ "tls", no_argument, NULL, 's' },
		{ "ca", required_argument, NULL, 'a' },
		{ "cert", required_argument, NULL, 'c' },
		{ "key", required_argument, NULL, 'k' },
		{ 0 },
	};
	struct ping_tls_files *files = &ping->tls;
	const char *proto = NULL;
	bool tls = false;

	opterr = 0;
	for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
		if (option == 't')
			proto = optarg;
		else if (option == 's')
			tls = true;
		else if (option == 'a')
			files->ca = optarg;
		else if (option == 'c')
			files->certificate = optarg;
		else if (option == 'k')
			files->key = optarg;
		else if (option != 'p' || !parse_port(optarg, port))
			return NULL;
	}
	if (optind != argc - 1 || (files->key && !files->certificate))
		return NULL;
	ping->host = argv[optind];
	if (tls)
		return !proto || transport_named(proto) == &ping_tcp ? &ping_tls : NULL;
	return files->ca || files->certificate ? NULL : transport_named(proto ?: ping_rdma.name);
}

int ping_main(int argc, char **argv, bool json)
{
	struct ping ping = { .quiet = json };
	uint16_t port = 0;
	const struct ping_transport *transport = parse_arguments(argc, argv, &ping, &port);
	bool good;

	if (!transport) {
		log_error("usage: rnfsctl ping " PING_ARGUMENTS " [--json]");
		return EXIT_USAGE;
	}

	ping.result = json_pack("{ss s[]}", "proto", transport->name, "steps");
	good = run(&ping, transport, port);
	json_object_set_new(ping.result, "ok", json_boolean(good));
	return client_finish(json_pack("{sb ss so}", "ok", good, "text", "", "result", ping.result),
			     json);
}
