/*
 * One thread keeps rpcbind's table in step with our listeners. It holds a connection to rpcbind's
 * local socket, so that a restart shows at once, and it compares the whole table each time, so that
 * it needs no memory of what it did before.
 *
 * A program that a live server has registered is left wholly to that server. An entry whose port
 * nobody holds was left by a crash, and is replaced.
 */
#include "daemon/service/rpcbind.h"

#include <poll.h>
#include <pthread.h>
#include <rpc/rpc.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/un.h>
#include <unistd.h>

#include "daemon/service/listeners.h"
#include "rpc/proto/dispatch.h"
#include "rpc/util/log.h"

enum {
	CALL_TIMEOUT_S = 5,
	RECONNECT_MS = 1000,
	RECHECK_MS = 10000,
	START_WAIT_MS = 250,
	STOP_WAIT_MS = 2000,
};

static const struct transport {
	const char *netid;
	enum xprt_kind kind;
	sa_family_t family;
} transports[] = {
	{ "tcp", XPRT_TCP, AF_INET },
	{ "udp", XPRT_UDP, AF_INET },
	{ "tcp6", XPRT_TCP, AF_INET6 },
	{ "udp6", XPRT_UDP, AF_INET6 },
};

/* An entry that we want. */
struct mapping {
	RPCB rpcb;
	char address[sizeof(struct addr_text)];
	bool present, yielded;
	bool warned;
};

static struct mapping mappings[RPC_MAX_PROGRAMS * ARRAY_SIZE(transports)];
static size_t nmappings;

static _Atomic(const char *) state = "not running";
static pthread_t thread;
static int stop_fd = -1;
static sem_t first_try;

const char *rpcbind_state(void)
{
	return state;
}

bool rpcbind_finds_us(void)
{
	return nmappings ? strcmp(state, "registered") == 0 : access(_PATH_RPCBINDSOCK, F_OK) == 0;
}

/* With several listeners of a kind, the wildcard has rpcbind name the address it was asked on. */
static bool find_address(const struct rpc_program *program, const struct transport *transport,
			 union net_addr *addr)
{
	bool nfs = program->number == NFS_PROGRAM || program->number == NFS_ACL_PROGRAM;
	const struct listener *listener;
	unsigned int found = 0;

	if (program->needs_stream && transport->kind == XPRT_UDP)
		return false;
	for (unsigned int i = 0; (listener = listener_at(i)); i++) {
		if (listener->kind != transport->kind ||
		    listener->addr.sa.sa_family != transport->family ||
		    !(nfs ? listener->nfs : listener->mount))
			continue;
		*addr = listener->addr;
		if (found++) {
			*addr = (union net_addr){ .in6.sin6_family = transport->family };
			addr_set_port(addr, addr_port(&listener->addr));
		}
	}
	return found;
}

static void plan(void)
{
	const struct rpc_program *program;
	union net_addr addr;

	for (unsigned int i = 0; (program = rpc_program_at(i)); i++) {
		for (size_t j = 0; j < ARRAY_SIZE(transports); j++) {
			struct mapping *mapping = &mappings[nmappings];
			struct addr_text host;

			if (!find_address(program, &transports[j], &addr))
				continue;
			/* A universal address: RFC 5665, section 5.2.3.3. */
			host = addr_host(&addr);
			snprintf(mapping->address, sizeof(mapping->address), "%.*s.%u.%u",
				 (int)MIN(strcspn(host.text, "%"), INET6_ADDRSTRLEN), host.text,
				 addr_port(&addr) >> 8, addr_port(&addr) & 0xff);
			mapping->rpcb =
				(RPCB){ program->number, program->version,
					(char *)transports[j].netid, mapping->address, "rnfsd" };
			nmappings++;
		}
	}
}

static CLIENT *connect_to_rpcbind(int *fd)
{
	struct sockaddr_un addr = { .sun_family = AF_UNIX, .sun_path = _PATH_RPCBINDSOCK };
	struct netbuf name = { sizeof(addr), sizeof(addr), &addr };
	CLIENT *client = NULL;

	*fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (*fd < 0)
		return NULL;
	if (connect(*fd, (struct sockaddr *)&addr, sizeof(addr)) == 0)
		client = clnt_vc_create(*fd, &name, RPCBPROG, RPCBVERS, 0, 0);
	if (client)
		clnt_control(client, CLSET_FD_CLOSE, NULL);
	else
		close(*fd);
	return client;
}

static bool_t encode_nothing(XDR *xdrs, ...)
{
	return TRUE;
}

static bool change(CLIENT *client, rpcproc_t proc, RPCB *rpcb)
{
	bool_t done = FALSE;

	return clnt_call(client, proc, (xdrproc_t)xdr_rpcb, rpcb, (xdrproc_t)xdr_bool, &done,
			 (struct timeval){ .tv_sec = CALL_TIMEOUT_S }) == RPC_SUCCESS &&
	       done;
}

/* False for an entry that is not on IP. */
static bool decode_address(const RPCB *rpcb, union net_addr *addr, int *type)
{
	struct netconfig *config = getnetconfigent(rpcb->r_netid);
	struct netbuf *decoded = config ? uaddr2taddr(config, rpcb->r_addr) : NULL;
	bool good = decoded && strcmp(config->nc_protofmly, NC_LOOPBACK) != 0;

	if (good) {
		*addr = addr_from(decoded->buf);
		*type = config->nc_semantics == NC_TPI_CLTS ? SOCK_DGRAM : SOCK_STREAM;
	}
	if (decoded)
		free(decoded->buf);
	free(decoded);
	if (config)
		freenetconfigent(config);
	return good;
}

/* In doubt, it is live. */
static bool is_live(const RPCB *rpcb)
{
	union net_addr addr;
	int type;

	return !decode_address(rpcb, &addr, &type) || listen_address_is_taken(&addr, type);
}

/* With the name that `rpcinfo -p` shows. */
static const char *service_name(rpcprog_t program)
{
	switch (program) {
	case NFS_PROGRAM:
		return "NFS (nfs)";
	case MOUNT_PROGRAM:
		return "mounting (mountd)";
	case NLM_PROGRAM:
		return "NFSv3 locks (nlockmgr)";
	case NSM_PROGRAM:
		return "restart notices (status)";
	case RQUOTA_PROGRAM:
		return "quotas (rquotad)";
	case NFS_ACL_PROGRAM:
		return "NFSv3 ACLs (nfs_acl)";
	default:
		return "one of our services";
	}
}

static const char *remedy_for(rpcprog_t program)
{
	if (program == NLM_PROGRAM)
		return "NFSv3 clients cannot lock until it has gone. It is the kernel's lockd if "
		       "this "
		       "machine has NFSv3 mounts: remount them with vers=4 or nolock";
	if (program == NSM_PROGRAM)
		return "the locks of an NFSv3 client that restarts will not be freed at once. It "
		       "is "
		       "rpc.statd: systemctl stop rpc-statd, and mount here with vers=4 or nolock";
	if (program == RQUOTA_PROGRAM)
		return "stop it (systemctl stop quotarpc), unless it is meant to serve quotas";
	return "stop it (for the kernel's: systemctl stop nfs-server), or give clients the port";
}

static void warn_of_conflict(const RPCB *theirs)
{
	char place[sizeof("UDP port 65535")] = "a local socket";
	union net_addr addr;
	int type;

	if (decode_address(theirs, &addr, &type))
		snprintf(place, sizeof(place), "%s port %hu", type == SOCK_DGRAM ? "UDP" : "TCP",
			 addr_port(&addr));
	log_warn("rpcbind: another server is registered for %s on %s, so clients that ask rpcbind "
		 "will reach that one; %s",
		 service_name(theirs->r_prog), place, remedy_for(theirs->r_prog));
}

static void yield_program(const RPCB *theirs)
{
	bool warned = false;

	for (struct mapping *each = mappings; each < mappings + nmappings; each++) {
		if (each->rpcb.r_prog == theirs->r_prog) {
			warned |= each->warned;
			each->yielded = each->warned = true;
		}
	}
	if (!warned)
		warn_of_conflict(theirs);
}

/* We hold the port of every mapping, so an entry with the same address is ours. */
static void judge(CLIENT *client, RPCB *entry)
{
	bool our_program = false, our_address = false;

	for (struct mapping *each = mappings; each < mappings + nmappings; each++) {
		bool same_place = strcmp(each->rpcb.r_netid, entry->r_netid) == 0 &&
				  strcmp(each->address, entry->r_addr) == 0;

		our_address |= same_place;
		if (each->rpcb.r_prog != entry->r_prog)
			continue;
		our_program = true;
		if (same_place && each->rpcb.r_vers == entry->r_vers) {
			each->present = true;
			return;
		}
	}
	if (our_program && (our_address || !is_live(entry)))
		change(client, RPCBPROC_UNSET, entry);
	else if (our_program)
		yield_program(entry);
}

static bool survey(CLIENT *client)
{
	rpcblist *entries = NULL;
	bool good =
		clnt_call(client, RPCBPROC_DUMP, encode_nothing, NULL, (xdrproc_t)xdr_rpcblist_ptr,
			  &entries, (struct timeval){ .tv_sec = CALL_TIMEOUT_S }) == RPC_SUCCESS;

	for (size_t i = 0; i < nmappings; i++)
		mappings[i].present = mappings[i].yielded = false;
	for (rpcblist *each = entries; good && each; each = each->rpcb_next)
		judge(client, &each->rpcb_map);
	xdr_free((xdrproc_t)xdr_rpcblist_ptr, &entries);
	return good;
}

/* False if rpcbind does not answer. */
static bool synchronise(CLIENT *client)
{
	unsigned int added = 0, missing = 0;

	if (!survey(client))
		return false;
	for (struct mapping *each = mappings; each < mappings + nmappings; each++) {
		if (each->present)
			continue;
		if (!each->yielded && change(client, RPCBPROC_SET, &each->rpcb))
			added++;
		else
			missing++;
	}
	if (added)
		log_info("registered with rpcbind");
	state = missing ? "conflict" : "registered";
	return true;
}

static void withdraw(CLIENT *client)
{
	if (survey(client))
		for (struct mapping *each = mappings; each < mappings + nmappings; each++)
			if (each->present)
				change(client, RPCBPROC_UNSET, &each->rpcb);
}

/* Waits for @ms, or until @fd, if it is not -1, is closed at the far end. */
static bool stop_requested(int fd, int ms)
{
	struct pollfd fds[] = { { .fd = stop_fd, .events = POLLIN },
				{ .fd = fd, .events = POLLIN } };

	return poll(fds, ARRAY_SIZE(fds), ms) > 0 && fds[0].revents;
}

static void *keep_registered(void *unused)
{
	CLIENT *client;
	int fd;

	for (bool first = true, stop = false; !stop; first = false) {
		bool up;

		client = connect_to_rpcbind(&fd);
		up = client && synchronise(client);
		if (!up)
			state = "not running";
		if (first)
			sem_post(&first_try);
		stop = up && stop_requested(fd, RECHECK_MS);
		if (client)
			clnt_destroy(client);
		stop = stop || stop_requested(-1, RECONNECT_MS);
	}
	client = connect_to_rpcbind(&fd);
	if (client) {
		withdraw(client);
		clnt_destroy(client);
	}
	return NULL;
}

static struct timespec deadline_in(int64_t ms)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	ms += now.tv_nsec / 1000000;
	return (struct timespec){ now.tv_sec + ms / 1000, ms % 1000 * 1000000 };
}

void rpcbind_start(void)
{
	struct timespec deadline = deadline_in(START_WAIT_MS);
	int err;

	plan();
	sem_init(&first_try, 0, 0);
	stop_fd = eventfd(0, EFD_CLOEXEC);
	err = stop_fd < 0 ? errno : pthread_create(&thread, NULL, keep_registered, NULL);
	if (err) {
		log_warn("cannot register with rpcbind: %s", strerror(err));
		stop_fd = -1;
		return;
	}
	/* A healthy rpcbind answers at once, and then "ready" means that it knows us. */
	sem_timedwait(&first_try, &deadline);
}

void rpcbind_stop(void)
{
	struct timespec deadline = deadline_in(STOP_WAIT_MS);

	if (stop_fd >= 0 && eventfd_write(stop_fd, 1) == 0)
		pthread_timedjoin_np(thread, NULL, &deadline);
}
