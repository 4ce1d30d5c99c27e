/* Listening sockets. The main thread accepts, and each connection then joins a loop. */
#include <unistd.h>

#include "rpc/util/log.h"
#include "rpc/util/timer.h"
#include "xprt/socket/socket.h"
#include "xprt/tcp/private.h"

enum {
	ACCEPTS_PER_TURN = 64,
	ACCEPT_PAUSE_MS = 100,
};

struct listener {
	SLIST_ENTRY(listener) link;
	struct event *readable;
	union net_addr addr;
};

static SLIST_HEAD(, listener) listeners;

static void resume_accepting(evutil_socket_t fd, short events, void *readable)
{
	event_add(readable, NULL);
}

static void on_connection(evutil_socket_t listen_fd, short events, void *readable)
{
	for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
		int fd = accept4(listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

		if (fd >= 0) {
			tcp_adopt_connection(fd);
			continue;
		}
		if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
			log_limited(LOG_WARNING, "cannot accept a connection: %m");
			if (rpc_timer_once(ACCEPT_PAUSE_MS, resume_accepting, readable))
				event_del(readable);
		}
		return;
	}
}

static int adopt_listener(int fd)
{
	struct listener *listener = calloc(1, sizeof(*listener));

	if (!listener) {
		close(fd);
		return -ENOMEM;
	}
	listener->readable = event_new(rpc_service_base(), fd, EV_READ | EV_PERSIST, on_connection,
				       event_self_cbarg());
	if (!listener->readable) {
		free(listener);
		close(fd);
		return -ENOMEM;
	}
	getsockname(fd, &listener->addr.sa, &(socklen_t){ sizeof(listener->addr) });
	SLIST_INSERT_HEAD(&listeners, listener, link);
	return event_add(listener->readable, NULL) == 0 ? 0 : -ENOMEM;
}

bool tcp_listens_on(const union net_addr *addr)
{
	const struct listener *listener;

	SLIST_FOREACH(listener, &listeners, link)
	{
		struct slice host = addr_bytes(&listener->addr);
		bool wildcard = memcmp(host.data, &in6addr_any, host.len) == 0;

		if (addr_port(&listener->addr) == addr_port(addr) &&
		    (wildcard || slice_equal(host, addr_bytes(addr))))
			return true;
	}
	return false;
}

int tcp_adopt(int fd)
{
	int listening = 0;

	getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &(socklen_t){ sizeof(listening) });
	return listening ? adopt_listener(fd) : tcp_adopt_connection(fd);
}

int tcp_listen(const union net_addr *addr)
{
	int fd = socket_bind(addr, SOCK_STREAM), err;

	if (fd < 0)
		return fd;
	if (listen(fd, SOMAXCONN) == 0)
		return adopt_listener(fd);
	err = -errno;
	close(fd);
	return err;
}

void tcp_stop(void)
{
	struct listener *listener;

	SLIST_FOREACH(listener, &listeners, link)
	{
		event_del(listener->readable);
		close(event_get_fd(listener->readable));
	}
}
