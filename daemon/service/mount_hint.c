#include "daemon/service/mount_hint.h"

#include <netdb.h>
#include <unistd.h>

#include "daemon/service/listeners.h"
#include "daemon/service/service.h"
#include "nfs/fs/cred.h"
#include "rpc/util/log.h"
#include "xprt/rdma/addresses.h"

enum {
	STANDARD_PORT = 2049,
};

struct option_list {
	FILE *out;
	bool begun;
};

static FILE *next_option(struct option_list *list)
{
	fputs(list->begun ? "," : " -o ", list->out);
	list->begun = true;
	return list->out;
}

static void print_shell_word(const char *word, FILE *out)
{
	static const char plain[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-+:";
	const char *quote = word[strspn(word, plain)] ? "'" : "";

	fputs(quote, out);
	for (; *word; word++)
		if (*word == '\'')
			fputs("'\\''", out);
		else
			fputc(*word, out);
	fputs(quote, out);
}

/* A client that is given every port and protocol asks no rpcbind. */
static void print_nfs3_options(const struct mount_hint *hint, struct option_list *list)
{
	const struct settings *settings = &service_settings;
	const char *six = hint->server.sa.sa_family == AF_INET6 ? "6" : "";

	fputs("vers=3", next_option(list));
	if (!hint->rpcbind && !hint->rdma)
		fprintf(next_option(list), "proto=tcp%s,port=%u", six, settings->port);
	if (!hint->rpcbind)
		fprintf(next_option(list), "mountproto=tcp%s,mountport=%u", six,
			settings->mount_port);
	if (!hint->rpcbind || !settings->nfs.nlm || hint->xprtsec != XPRTSEC_NONE)
		fputs("nolock", next_option(list));
}

/* Left to itself, a client takes the newest minor version that the server has. */
void mount_hint_print(const struct mount_hint *hint, FILE *out)
{
	const struct settings *settings = &service_settings;
	bool ipv6 = hint->server.sa.sa_family == AF_INET6;
	struct option_list list = { .out = out };
	char source[2 * PATH_MAX];

	fputs("mount -t nfs", out);
	if (hint->version == 3)
		print_nfs3_options(hint, &list);
	else if (!hint->rdma && settings->port != STANDARD_PORT)
		fprintf(next_option(&list), "port=%u", settings->port);
	if (hint->rdma)
		fprintf(next_option(&list), "proto=rdma%s,port=%u", ipv6 ? "6" : "",
			settings->rdma_port);
	if (hint->flavor)
		fprintf(next_option(&list), "sec=%s", hint->flavor);
	if (hint->xprtsec != XPRTSEC_NONE)
		fprintf(next_option(&list), "xprtsec=%s", options_xprtsec_name(hint->xprtsec));

	snprintf(source, sizeof(source), ipv6 ? "[%s]:%s" : "%s:%s", addr_host(&hint->server).text,
		 hint->path);
	fputc(' ', out);
	print_shell_word(source, out);
	fputs(" /mnt", out);
}

/* Connecting a datagram socket looks up the route, and sends nothing. */
static bool find_route(union net_addr client, union net_addr *source)
{
	int fd = socket(client.sa.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	socklen_t size = sizeof(*source);
	bool found;

	if (fd < 0)
		return false;
	addr_set_port(&client, STANDARD_PORT);
	found = connect(fd, &client.sa, addr_size(&client)) == 0 &&
		getsockname(fd, &source->sa, &size) == 0;
	close(fd);
	return found;
}

static void prefer_outside(union net_addr addr, void *arg)
{
	if (rdma_addr_is_loopback(arg) &&
	    (addr.sa.sa_family == AF_INET || !IN6_IS_ADDR_LINKLOCAL(&addr.in6.sin6_addr)))
		*(union net_addr *)arg = addr;
}

static bool is_unspecified(const union net_addr *addr)
{
	return rdma_addr_is_wildcard(addr) && !rdma_addr_is_loopback(addr);
}

/* @wanted, if the `listen` setting covers it; or else the first host there that could be called. */
static union net_addr listening_near(union net_addr wanted)
{
	char hosts[SETTING_MAX_TEXT], *rest;
	union net_addr first = wanted;
	bool any = false;

	snprintf(hosts, sizeof(hosts), "%s", service_settings.listen);
	for (char *host = strtok_r(hosts, ", \t", &rest); host;
	     host = strtok_r(NULL, ", \t", &rest)) {
		struct addrinfo *found;
		union net_addr addr;

		if (getaddrinfo(host, NULL, NULL, &found))
			continue;
		addr = addr_from(found->ai_addr);
		freeaddrinfo(found);
		if (is_unspecified(&addr) ? addr.sa.sa_family == wanted.sa.sa_family
					  : slice_equal(addr_bytes(&addr), addr_bytes(&wanted)))
			return wanted;
		if (is_unspecified(&addr))
			addr_parse(addr.sa.sa_family == AF_INET ? "127.0.0.1" : "::1", &addr);
		if (!any)
			first = addr;
		any = true;
	}
	return first;
}

union net_addr mount_hint_server(const union net_addr *client)
{
	int family = client ? client->sa.sa_family : AF_INET;
	union net_addr server;

	if (!client || !find_route(*client, &server)) {
		addr_parse(family == AF_INET ? "127.0.0.1" : "::1", &server);
		rdma_each_local_addr(family, prefer_outside, &server);
	}
	return listening_near(server);
}

static void suggest(const struct mount_hint *hint)
{
	flockfile(stderr);
	fputs("    ", stderr);
	mount_hint_print(hint, stderr);
	fputc('\n', stderr);
	funlockfile(stderr);
}

/* A client must name an address that an RDMA device has, which loopback is not. */
static bool find_rdma_address(union net_addr *addr)
{
	const struct listener *listener;

	for (unsigned int i = 0; (listener = listener_at(i)); i++) {
		*addr = listener->addr;
		if (listener->kind == XPRT_RDMA &&
		    (!rdma_addr_is_wildcard(addr) ||
		     xprt_rdma_device_address(addr->sa.sa_family, addr)))
			return true;
	}
	return false;
}

/* The first client of --allow, if that is an address or a subnet, or else this machine. */
static bool first_client(union net_addr *addr)
{
	const char *allow = *service_command_line.allow ? service_command_line.allow : "127.0.0.1";
	struct addr_text first;

	snprintf(first.text, sizeof(first.text), "%.*s", (int)strcspn(allow, ",/"), allow);
	return addr_parse(first.text, addr);
}

void mount_hint_for_directory(void)
{
	const struct command_line *line = &service_command_line;
	struct exports_table *table = service_exports();
	union net_addr client;
	struct mount_hint hint = {
		.server = mount_hint_server(first_client(&client) ? &client : NULL),
		.path = table->exports[0].path,
		.version = service_settings.nfs.v4 ? 4 : 3,
	};

	if (*line->allow)
		log_info("this machine and %s are admitted", line->allow);
	else
		log_info("only this machine is admitted; to serve others, add --allow CLIENT");
	log_info("clients may %s, and their root acts as %s; mount with:",
		 line->read_only ? "only read" : "read and write",
		 cred_can_switch() ? "nobody" : "you");
	suggest(&hint);

	/* NFSv3 would also need MOUNT at that address, which only --allow opens. */
	hint.rdma = true;
	if ((hint.version == 4 || *line->allow) && find_rdma_address(&hint.server))
		suggest(&hint);
	exports_free(table);
}
