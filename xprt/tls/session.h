/*
 * One connection's TLS session. It has one owner at a time: the handshake thread, and then the
 * connection's loop. Nothing here blocks.
 */
#pragma once

#include <sys/uio.h>

#include "rpc/util/base.h"

struct tls_session;

/* These two return as the system calls do. */
ssize_t tls_session_readv(struct tls_session *session, const struct iovec *iov, size_t count);

/* What was not taken must be offered again, though from any address. */
ssize_t tls_session_writev(struct tls_session *session, const struct iovec *iov, size_t count);

/* Whether a read may give bytes even though the socket has none. */
bool tls_session_has_input(const struct tls_session *session);

/* Why an operation failed; NULL if none has, or if the peer only went away. */
const char *tls_session_fault(const struct tls_session *session);

/* The subject of the client's verified certificate, for the caller to free. NULL if it has none. */
char *tls_session_client(const struct tls_session *session);

/* Tells the peer, if that needs no wait. The socket stays open. Accepts NULL. */
void tls_session_free(struct tls_session *session);
