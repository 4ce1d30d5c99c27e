#include "daemon/service/listeners.h"

#include <fcntl.h>
#include <netdb.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "rpc/util/log.h"
#include "rpc/util/timer.h"
#include "xprt/rdma/rdma.h"
#include "xprt/socket/socket.h"
#include "xprt/tcp/tcp.h"
#include "xprt/udp/udp.h"

#define EVERY_ADDRESS "0.0.0.0,::"
#define LOOPBACK      "127.0.0.1,::1"

enum {
	MAX_ADDRESSES = 64,
	LISTENERS_PER_ADDRESS = 5,
	DEFERRED_RETRY_MS = 100,
	DEFERRED_TRIES = 50,
};

struct addresses {
	union net_addr at[MAX_ADDRESSES];
	unsigned int count;
	bool chosen; /* by the administrator, so that each must work */
};

static const struct xprt_ops *const transports[XPRT_KINDS] = {
	[XPRT_TCP] = &tcp_ops,
	[XPRT_UDP] = &udp_ops,
	[XPRT_RDMA] = &rdma_ops,
};

static struct listener listeners[MAX_ADDRESSES * LISTENERS_PER_ADDRESS];
static unsigned int nlisteners;

/* RDMA ports cannot be shared, so these wait until a running predecessor has given them up. */
static bool predecessor_has_ports;
static union net_addr deferred[MAX_ADDRESSES];
static unsigned int ndeferred, deferred_tries;

const struct listener *listener_at(unsigned int index)
{
	return index < nlisteners ? &listeners[index] : NULL;
}

const char *listener_role(const struct listener *listener)
{
	return !listener->mount ? "NFS" : listener->nfs ? "NFS and MOUNT" : "MOUNT";
}

const char *listen_strerror(int err)
{
	return err == -EADDRINUSE ? "it is in use" : strerror(-err);
}

bool listen_address_is_taken(const union net_addr *addr, int type)
{
	int on = 1, fd = socket(addr->sa.sa_family, type | SOCK_CLOEXEC, 0);
	bool taken;

	if (fd < 0)
		return errno != EAFNOSUPPORT;
	if (type == SOCK_STREAM)
		setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
	if (addr->sa.sa_family == AF_INET6)
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof(on));
	taken = bind(fd, &addr->sa, addr_size(addr)) && errno != EADDRNOTAVAIL;
	close(fd);
	return taken;
}

bool listen_port_is_taken(unsigned int port)
{
	union net_addr ipv4 = { .in.sin_family = AF_INET }, ipv6 = { .in6.sin6_family = AF_INET6 };

	addr_set_port(&ipv4, port);
	addr_set_port(&ipv6, port);
	return listen_address_is_taken(&ipv4, SOCK_STREAM) ||
	       listen_address_is_taken(&ipv6, SOCK_STREAM);
}

static bool add_address(struct addresses *addresses, union net_addr addr)
{
	for (unsigned int i = 0; i < addresses->count; i++)
		if (memcmp(&addresses->at[i], &addr, addr_size(&addr)) == 0)
			return true;
	if (addresses->count == MAX_ADDRESSES) {
		log_error("cannot listen on more than %d addresses; name fewer, or none for all",
			  MAX_ADDRESSES);
		return false;
	}
	addresses->at[addresses->count++] = addr;
	return true;
}

static bool resolve(const char *hosts, struct addresses *addresses)
{
	char copy[SETTING_MAX_TEXT], *rest;
	bool good = true;

	snprintf(copy, sizeof(copy), "%s", hosts);
	for (char *host = strtok_r(copy, ", \t", &rest); host;
	     host = strtok_r(NULL, ", \t", &rest)) {
		struct addrinfo hints = { .ai_socktype = SOCK_STREAM }, *found;
		int err = getaddrinfo(host, NULL, &hints, &found);

		if (err) {
			log_error("cannot listen on %s: %s; write its address instead", host,
				  gai_strerror(err));
			return false;
		}
		for (const struct addrinfo *each = found; each && good; each = each->ai_next)
			good = add_address(addresses, addr_from(each->ai_addr));
		freeaddrinfo(found);
	}
	return good;
}

static const char *remedy(const struct listener *listener, int err)
{
	switch (err) {
	case -EADDRINUSE:
		return listener->nfs
			       ? "; stop the other NFS server (for the kernel's: systemctl stop "
				 "nfs-server), or choose another port"
			       : "; stop the other server (for the kernel's: systemctl stop "
				 "nfs-mountd), or choose another with --mount-port";
	case -EADDRNOTAVAIL:
		return "; name an address that this machine has";
	case -EACCES:
		return "; ports below 1024 need CAP_NET_BIND_SERVICE";
	default:
		return "";
	}
}

/* Adopts the socket that systemd has opened for @listener, or else opens one. */
static int start_listening(const struct listener *listener)
{
	const struct xprt_ops *transport = transports[listener->kind];
	int type = transport->flags & XPRT_DATAGRAM ? SOCK_DGRAM : SOCK_STREAM;
	int end = SD_LISTEN_FDS_START + (transport->adopt ? sd_listen_fds(0) : 0);

	for (int fd = SD_LISTEN_FDS_START; fd < end; fd++) {
		if (sd_is_socket_sockaddr(fd, type, &listener->addr.sa, addr_size(&listener->addr),
					  -1) > 0)
			return fcntl(fd, F_SETFL, O_NONBLOCK) ? -errno : socket_leave(fd, &listener->addr, type) ?: transport->adopt(fd);
	}
	return transport->listen(&listener->addr);
}

/* Returns false if the daemon should not start. */
static bool open_one(struct listener listener, unsigned int port, bool chosen)
{
	const char *kind = xprt_kind_name(listener.kind);
	bool no_ipv6, no_device;
	int err = 0;

	addr_set_port(&listener.addr, port);
	if (listener.kind == XPRT_RDMA && predecessor_has_ports)
		deferred[ndeferred++] = listener.addr;
	else
		err = start_listening(&listener);
	if (!err) {
		listeners[nlisteners++] = listener;
		log_info("listening on %s %s for %s", kind, addr_endpoint(&listener.addr).text,
			 listener_role(&listener));
		return true;
	}

	no_ipv6 = !chosen && listener.addr.sa.sa_family == AF_INET6 &&
		  (err == -EAFNOSUPPORT || err == -EADDRNOTAVAIL);
	no_device = listener.kind == XPRT_RDMA && (err == -ENODEV || err == -EADDRNOTAVAIL);
	if (no_ipv6)
		log_info("not listening on %s %s: this machine has no IPv6", kind,
			 addr_endpoint(&listener.addr).text);
	else if (no_device)
		log_warn("not listening on %s %s until an RDMA device has that address", kind,
			 addr_endpoint(&listener.addr).text);
	else
		log_error("cannot listen on %s %s: %s%s", kind, addr_endpoint(&listener.addr).text,
			  listen_strerror(err), remedy(&listener, err));
	return no_ipv6 || no_device;
}

static bool open_address(const struct settings *settings, union net_addr addr, bool rdma,
			 bool chosen)
{
	bool v3 = settings->nfs.v3, shared = settings->mount_port == settings->port;

	for (enum xprt_kind kind = XPRT_TCP; kind <= XPRT_UDP; kind++) {
		bool nfs = kind == XPRT_TCP || (v3 && settings->nfs.udp);

		if (nfs && !open_one((struct listener){ kind, addr, true, v3 && shared },
				     settings->port, chosen))
			return false;
		if (v3 && !(nfs && shared) &&
		    !open_one((struct listener){ kind, addr, false, true }, settings->mount_port,
			      chosen))
			return false;
	}
	return !rdma || open_one((struct listener){ XPRT_RDMA, addr, true, false },
				 settings->rdma_port, chosen);
}

void listeners_expect_predecessor(void)
{
	predecessor_has_ports = true;
}

static void open_deferred(evutil_socket_t fd, short events, void *unused)
{
	while (ndeferred > 0) {
		const union net_addr *addr = &deferred[ndeferred - 1];
		int err = rdma_ops.listen(addr);

		if (err == -EADDRINUSE && deferred_tries++ < DEFERRED_TRIES &&
		    rpc_timer_once(DEFERRED_RETRY_MS, open_deferred, NULL))
			return;
		if (err && err != -ENODEV)
			log_error("cannot listen on rdma %s: %s", addr_endpoint(addr).text,
				  listen_strerror(err));
		ndeferred--;
	}
}

void listeners_open_deferred(void)
{
	open_deferred(-1, 0, NULL);
}

void listeners_hand_over(void)
{
	rdma_ops.stop();
}

bool listeners_open(const struct settings *settings, bool local)
{
	struct addresses addresses = { .chosen = settings->listen[0] };
	bool device = xprt_rdma_device_present();

	if (!resolve(addresses.chosen ? settings->listen
		     : local	      ? LOOPBACK
				      : EVERY_ADDRESS,
		     &addresses))
		return false;
	xprt_rdma_configure(&settings->rdma_clients);
	for (unsigned int i = 0; i < addresses.count; i++)
		if (!open_address(settings, addresses.at[i], settings->rdma, addresses.chosen))
			return false;
	if (nlisteners == 0) {
		log_error("\"%s\" names no address to listen on; correct or remove it",
			  settings->listen);
		return false;
	}

	if (settings->rdma && !device)
		log_warn("RDMA was asked for, but there is no RDMA device (see `rdma link`); "
			 "serving TCP");
	if (!settings->rdma && device)
		log_info("this machine has an RDMA device; to serve over it, add --rdma, or "
			 "\"rdma = true;\" to /etc/rnfsd.conf");
	return true;
}

void listeners_close(void)
{
	for (enum xprt_kind kind = 0; kind < XPRT_KINDS; kind++) {
		if (transports[kind]->stop)
			transports[kind]->stop();
	}
}
