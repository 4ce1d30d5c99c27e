/*
 * Handshakes are costly and anyone may ask for one, so they run on a thread of their own. Their
 * number is shared out among hosts, and each has a time limit.
 */
#pragma once

#include "rpc/util/addr.h"
#include "xprt/tls/session.h"

/* Runs on the handshake thread, and takes both @fd and @session. */
typedef void tls_established_fn(int fd, struct tls_session *session, void *arg);

/* Whether there is a certificate to shake hands with. If not, it logs that @peer has asked. */
bool tls_is_offered(const union net_addr *peer);

/* Takes the socket @fd. If the handshake fails, that is logged and the socket closed. Any thread.
 */
void tls_handshake(int fd, const union net_addr *peer, tls_established_fn *established, void *arg);
