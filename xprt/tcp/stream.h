/*
 * The byte stream under TCP's record marking. Its operations never block, and return as the system
 * calls of the same names do.
 */
#pragma once

#include <sys/uio.h>

#include "rpc/util/base.h"

struct stream {
	const struct stream_ops *ops;
	int fd;
	struct tls_session *tls; /* or NULL */
};

struct stream_ops {
	ssize_t (*readv)(struct stream *stream, const struct iovec *iov, size_t count);

	/*
	 * What it does not take must be offered again. With @more, a splice follows at once, so a
	 * part-filled segment should wait for it.
	 */
	ssize_t (*writev)(struct stream *stream, const struct iovec *iov, size_t count, bool more);

	/* Optional. Sends up to @len bytes from a pipe. */
	ssize_t (*splice)(struct stream *stream, int pipe_fd, size_t len);

	/* Optional. Whether there is more to read, even if the socket does not say so. */
	bool (*has_input)(const struct stream *stream);

	/* Optional. Why an operation has failed, if that is worth a line in the log; or NULL. */
	const char *(*fault)(const struct stream *stream);

	/* With @reset, what the peer has not taken is dropped. */
	void (*close)(struct stream *stream, bool reset);
};

/* The socket's own bytes. */
extern const struct stream_ops plain_stream_ops;

static inline struct stream plain_stream(int fd)
{
	return (struct stream){ .ops = &plain_stream_ops, .fd = fd };
}
