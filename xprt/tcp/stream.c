/* The plain byte stream: each operation is a system call on the socket. */
#include "xprt/tcp/stream.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

static ssize_t plain_readv(struct stream *stream, const struct iovec *iov, size_t count)
{
	struct msghdr message = { .msg_iov = (struct iovec *)iov, .msg_iovlen = count };

	return recvmsg(stream->fd, &message, 0);
}

static ssize_t plain_writev(struct stream *stream, const struct iovec *iov, size_t count, bool more)
{
	struct msghdr message = { .msg_iov = (struct iovec *)iov, .msg_iovlen = count };

	return sendmsg(stream->fd, &message, MSG_NOSIGNAL | (more ? MSG_MORE : 0));
}

static ssize_t plain_splice(struct stream *stream, int pipe_fd, size_t len)
{
	return splice(pipe_fd, NULL, stream->fd, NULL, len, SPLICE_F_NONBLOCK);
}

static void plain_close(struct stream *stream, bool reset)
{
	const struct linger no_linger = { .l_onoff = 1 };

	if (reset)
		setsockopt(stream->fd, SOL_SOCKET, SO_LINGER, &no_linger, sizeof(no_linger));
	close(stream->fd);
}

const struct stream_ops plain_stream_ops = {
	.readv = plain_readv,
	.writev = plain_writev,
	.splice = plain_splice,
	.close = plain_close,
};
