/* What the kernel's running server offers its clients. */
#include <stdio.h>

#include "daemon/rnfsctl/ping.h"
#include "daemon/rnfsctl/takeover.h"
#include "nfs/v4/proto.h"
#include "rpc/proto/wire.h"
#include "rpc/util/log.h"
#include "rpc/util/text.h"
#include "rpc/util/xdr.h"

#define PORTS_FILE    "/proc/fs/nfsd/portlist"
#define VERSIONS_FILE "/proc/fs/nfsd/versions"

enum {
	PROGRAM_NFS = 100003,
	PROCEDURE_COMPOUND = 1,
	AUTH_SYS_SIZE = 5 * XDR_UNIT, /* root, with no host name and no groups */
};

/* NULL if it cannot be read. */
static char *read_file(const char *path)
{
	char *text;
	int err = text_read(path, &text);

	if (err)
		log_error("cannot read %s: %s", path, text_strerror(err));
	return err ? NULL : text;
}

/* @line is a transport and a port, such as "rdma 20049". */
static bool serves_port(const struct settings *settings, const char *line)
{
	unsigned long port = strtoul(strchrnul(line, ' '), NULL, 10);

	if (strncmp(line, "rdma", strlen("rdma")) == 0)
		return settings->rdma && settings->rdma_port == port;
	if (strncmp(line, "udp", strlen("udp")) == 0 && !settings->nfs.udp)
		return false;
	return settings->port == port;
}

static unsigned int count_unserved_ports(const struct settings *settings)
{
	char *text = read_file(PORTS_FILE), *rest = text;
	unsigned int unserved = !text;
	const char *previous = "";

	/* IPv4 and IPv6 each have a line. */
	for (const char *line; (line = strsep(&rest, "\n")) && *line; previous = line) {
		if (serves_port(settings, line) || strcmp(line, previous) == 0)
			continue;
		log_warn("the kernel server listens on %s, and rnfsd would not", line);
		unserved++;
	}
	free(text);
	return unserved;
}

static unsigned int count_unserved_versions(const struct settings *settings)
{
	char *text = read_file(VERSIONS_FILE);
	const char *version = NULL;

	if (!text)
		return 1;
	if (strstr(text, "+3") && !settings->nfs.v3)
		version = "NFSv3";
	else if (strstr(text, "+3") && !settings->nfs.nlm)
		version = "NFSv3 locks";
	else if (strstr(text, "+4") && !settings->nfs.v4)
		version = "NFSv4";
	if (version)
		log_warn("the kernel server has %s, and rnfsd would not", version);
	free(text);
	return version != NULL;
}

unsigned int kernel_server_count_unserved(const struct settings *settings)
{
	return count_unserved_ports(settings) + count_unserved_versions(settings);
}

/* The client id is never confirmed, so the server keeps no record of it. */
static void put_exchange_id(struct xdr_out *out)
{
	static const uint32_t head[] = {
		1, RPC_MSG_CALL,       RPC_PROTOCOL_VERSION, PROGRAM_NFS,
		4, PROCEDURE_COMPOUND, RPC_AUTH_SYS,	     AUTH_SYS_SIZE
	};
	static const uint8_t zeros[AUTH_SYS_SIZE + 2 * XDR_UNIT];

	for (size_t i = 0; i < ARRAY_SIZE(head); i++)
		xdr_put_u32(out, head[i]);
	xdr_put_fixed(out, zeros, sizeof(zeros)); /* the credential and its verifier */
	xdr_put_string(out, "");		  /* the tag */
	xdr_put_u32(out, 1);			  /* the minor version */
	xdr_put_u32(out, 1);			  /* the number of operations */
	xdr_put_u32(out, OP_EXCHANGE_ID);
	xdr_put_u64(out, 0);
	xdr_put_string(out, "rnfsctl takeover");
	xdr_put_fixed(out, zeros, 3 * XDR_UNIT); /* no flags, protection or implementation */
}

static bool get_owner(struct slice reply, struct server_owner *owner)
{
	struct xdr_in in = xdr_in_make(reply);
	struct slice name;
	uint32_t failed;

	xdr_get_fixed(&in, 2 * XDR_UNIT);
	failed = xdr_get_u32(&in); /* whether the call was accepted */
	xdr_get_u32(&in);
	xdr_get_opaque(&in, PING_MAX_MESSAGE); /* the verifier */
	failed |= xdr_get_u32(&in);	       /* whether it ran */
	failed |= xdr_get_u32(&in);	       /* the COMPOUND's status */
	xdr_get_opaque(&in, 0);		       /* the tag */
	/* The one result's head, the client id, its sequence, flags, protection and minor id. */
	xdr_get_fixed(&in, 10 * XDR_UNIT);
	name = xdr_get_opaque(&in, sizeof(owner->bytes));
	if (failed || in.bad)
		return false;
	memcpy(owner->bytes, name.data, name.len);
	owner->len = name.len;
	return true;
}

/* The name is the host's from when nfsd started, which need not be the host's now. */
static bool ask_owner(const union net_addr *addr, struct server_owner *owner)
{
	struct ping ping = { .server = *addr, .quiet = true };
	uint8_t call[PING_MAX_MESSAGE], reply[PING_MAX_MESSAGE];
	struct xdr_out out = xdr_out_make(call, sizeof(call));
	void *connection = ping_tcp.open(&ping);
	ssize_t len;

	if (!connection)
		return false;
	put_exchange_id(&out);
	len = ping_tcp.exchange(&ping, connection, xdr_written(&out), reply);
	ping_tcp.close(connection);
	return len > 0 && get_owner(slice_make(reply, (size_t)len), owner);
}

bool kernel_server_owner(const struct settings *settings, struct server_owner *owner)
{
	char *versions = read_file(VERSIONS_FILE), host[sizeof(settings->listen)];
	bool has_owner = versions && (strstr(versions, "+4.1") || strstr(versions, "+4.2"));
	union net_addr addr;

	owner->len = 0;
	if (!versions)
		return false;
	free(versions);
	snprintf(host, sizeof(host), "%.*s", (int)strcspn(settings->listen, ","), settings->listen);
	if (!addr_parse(host, &addr))
		addr_parse("127.0.0.1", &addr);
	addr_set_port(&addr, (uint16_t)settings->port);
	if (!has_owner || ask_owner(&addr, owner))
		return true;
	log_error("the kernel server does not tell its NFSv4 owner over TCP at %s, and clients "
		  "would lose their locks without it",
		  addr_endpoint(&addr).text);
	return false;
}
