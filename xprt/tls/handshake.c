#include "xprt/tls/handshake.h"

#include <unistd.h>

#include "rpc/mem/peer_quota.h"
#include "rpc/sched/thread.h"
#include "rpc/util/log.h"
#include "rpc/util/settings.h"
#include "rpc/util/timer.h"
#include "xprt/tls/private.h"

enum {
	TIMEOUT_S = 10, /* as long as the Linux client waits */
	LINGER_S = 1,
};

struct handshake {
	int fd;
	union net_addr peer;
	struct peer_quota *host;
	int64_t deadline;
	struct tls_session *session; /* NULL until the client has spoken */
	tls_established_fn *established;
	void *arg;
};

static struct event_base *base;
static _Atomic uint64_t succeeded, failed;

static void release(struct handshake *handshake)
{
	peer_quota_credit(handshake->host, RPC_HANDSHAKES, 1);
	peer_quota_credit(handshake->host, RPC_DESCRIPTORS, 1);
	peer_quota_put(handshake->host);
	free(handshake);
}

static void hang_up(evutil_socket_t fd, short events, void *handshake)
{
	close(fd);
	release(handshake);
}

/*
 * In TLS 1.3 the client has finished before it hears of a refusal. Linux is then passing the socket
 * from tlshd to the kernel, and would miss a close until its call timed out. So the close waits.
 */
static void give_up(struct handshake *handshake, const char *reason)
{
	log_limited(LOG_NOTICE, "refused TLS from %s: %s", addr_endpoint(&handshake->peer).text,
		    reason);
	failed++;
	tls_session_free(handshake->session);
	if (event_base_once(base, handshake->fd, EV_CLOSED, hang_up, handshake,
			    &(struct timeval){ .tv_sec = LINGER_S }))
		hang_up(handshake->fd, 0, handshake);
}

static void on_ready(evutil_socket_t fd, short events, void *arg);

static void wait_for(struct handshake *handshake, short events)
{
	struct timeval left = timeval_from_ms(MAX(handshake->deadline - clock_ms(), 0));

	if (event_base_once(base, handshake->fd, events, on_ready, handshake, &left))
		give_up(handshake, "out of memory");
}

static void finish(struct handshake *handshake)
{
	const SSL *ssl = handshake->session->ssl;
	const X509 *certificate = SSL_get0_peer_certificate(ssl);

	log_limited(LOG_INFO, "%s uses %s with %s and %s%s", addr_endpoint(&handshake->peer).text,
		    SSL_get_version(ssl), SSL_get_cipher_name(ssl),
		    certificate ? "the certificate " : "no certificate",
		    certificate ? tls_name_text(X509_get_subject_name(certificate)).text : "");
	succeeded++;
	handshake->established(handshake->fd, handshake->session, handshake->arg);
	release(handshake);
}

static void on_ready(evutil_socket_t fd, short events, void *arg)
{
	struct handshake *handshake = arg;
	int next;

	if (events & EV_TIMEOUT || clock_ms() > handshake->deadline) {
		give_up(handshake, "it did not finish the handshake in time");
		return;
	}
	handshake->session = handshake->session ?: tls_session_new(fd);
	if (!handshake->session) {
		give_up(handshake, "TLS has been turned off, or memory is out");
		return;
	}
	next = tls_session_accept(handshake->session);
	if (next > 0)
		wait_for(handshake, (short)next);
	else if (next == 0)
		finish(handshake);
	else
		give_up(handshake, tls_session_fault(handshake->session)
					   ?: "it hung up in the handshake; it may not trust "
					      "tls_certificate, or find there the name it called");
}

bool tls_is_offered(const union net_addr *peer)
{
	struct tls_config *config = tls_config_get();
	bool offered = config != NULL;

	tls_config_put(config);
	if (!offered)
		log_limited(LOG_NOTICE, "refused TLS from %s: tls_certificate is not set",
			    addr_endpoint(peer).text);
	return offered;
}

void tls_handshake(int fd, const union net_addr *peer, tls_established_fn *established, void *arg)
{
	struct peer_quota *host = peer_quota_at(peer);
	struct handshake *handshake = malloc(sizeof(*handshake));

	if (!handshake || !peer_quota_take(host, RPC_HANDSHAKES, 1)) {
		failed++;
		free(handshake);
		peer_quota_put(host);
		close(fd);
		return;
	}
	peer_quota_charge(host, RPC_DESCRIPTORS, 1);
	*handshake = (struct handshake){
		.fd = fd,
		.peer = *peer,
		.host = host,
		.deadline =
			clock_ms() + MIN(TIMEOUT_S, rpc_settings.stall_timeout_s) * INT64_C(1000),
		.established = established,
		.arg = arg,
	};
	wait_for(handshake, EV_READ);
}

static void *handshake_thread(void *unused)
{
	event_base_loop(base, EVLOOP_NO_EXIT_ON_EMPTY);
	return NULL;
}

int tls_start(void)
{
	base = event_base_new();
	return base ? thread_spawn(handshake_thread, NULL) : -ENOMEM;
}

void tls_stats_read(struct tls_stats *stats)
{
	struct tls_config *config = tls_config_get();

	*stats = (struct tls_stats){
		.connections = tls_session_count(),
		.handshakes = succeeded,
		.failed_handshakes = failed,
		.certificate_expiry_seconds = config ? (uint64_t)config->certificate.ends : 0,
		.crl_expiry_seconds = config ? (uint64_t)config->crl.ends : 0,
	};
	tls_config_put(config);
}
