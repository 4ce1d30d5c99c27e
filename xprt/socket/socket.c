/* Opens and binds the socket of a TCP or UDP listener. */
#include "xprt/socket/socket.h"

#include <stdio.h>
#include <unistd.h>

#include "rpc/util/inherit.h"

struct socket_name {
	char text[sizeof("tcp ") + sizeof(struct addr_text)];
};

static struct socket_name name_of(const union net_addr *addr, int type)
{
	struct socket_name name;

	snprintf(name.text, sizeof(name.text), "%s %s", type == SOCK_STREAM ? "tcp" : "udp",
		 addr_endpoint(addr).text);
	return name;
}

int socket_leave(int fd, const union net_addr *addr, int type)
{
	return inherit_leave(name_of(addr, type).text, fd) ? 0 : -ENOMEM;
}

static int bind_anew(const union net_addr *addr, int type)
{
	int fd = socket(addr->sa.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	int err;

	if (fd < 0)
		return -errno;
	if (type == SOCK_STREAM)
		socket_set(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	if (addr->sa.sa_family == AF_INET6)
		socket_set(fd, IPPROTO_IPV6, IPV6_V6ONLY, 1);
	if (bind(fd, &addr->sa, addr_size(addr)) == 0)
		return fd;
	err = -errno;
	close(fd);
	return err;
}

int socket_bind(const union net_addr *addr, int type)
{
	int fd = inherit_take(name_of(addr, type).text);

	if (fd < 0)
		fd = bind_anew(addr, type);
	return fd < 0 ? fd : socket_leave(fd, addr, type) ?: fd;
}
