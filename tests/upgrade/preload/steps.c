/*
 * Preloaded into the daemon, this kills it just before one message of a hand-over, sent or
 * received. $KILL_PREDECESSOR_AT and $KILL_SUCCESSOR_AT count those messages from 1.
 */
#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/upgrade/handover.h"

static atomic_long steps_left;

__attribute__((constructor)) static void choose_step(void)
{
	const char *step =
		getenv(getenv(SUCCESSOR_VARIABLE) ? "KILL_SUCCESSOR_AT" : "KILL_PREDECESSOR_AT");

	steps_left = step ? strtol(step, NULL, 10) : 0;
}

static void *after_step(int fd, const char *name)
{
	int type = 0;

	getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){ sizeof(type) });
	if (type == SOCK_SEQPACKET && --steps_left == 0)
		kill(getpid(), SIGKILL);
	return dlsym(RTLD_NEXT, name);
}

#define REAL(function, fd) ((typeof(&(function)))after_step(fd, #function))

ssize_t send(int fd, const void *buf, size_t n, int flags)
{
	ssize_t sent = REAL(send, fd)(fd, buf, n, flags);

	if (n == 1 && *(const char *)buf == HANDOVER_SERVING)
		steps_left = 0;
	return sent;
}

ssize_t recv(int fd, void *buf, size_t n, int flags)
{
	return REAL(recv, fd)(fd, buf, n, flags);
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
	return REAL(sendmsg, fd)(fd, message, flags);
}

ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
	return REAL(recvmsg, fd)(fd, message, flags);
}
