/* Opens and binds the socket of a TCP or UDP listener. */
#include "xprt/socket/socket.h"

#include <unistd.h>

int socket_bind(const union net_addr *addr, int type)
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
