#include "tests/client/tls.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <signal.h>

bool client_tls_probe(int fd)
{
	static const uint8_t probe[] = { 0x80, 0, 0, 40, 1, 2, 3, 4,	0,    0, 0,
					 0,    0, 0, 0,	 2, 0, 1, 0x86, 0xa3, 0, 0,
					 0,    3, 0, 0,	 0, 0, 0, 0,	0,    7, [43] = 0 };
	static const char agreed[] = "\1\2\3\4\0\0\0\1\0\0\0\0\0\0\0\0\0\0\0\10STARTTLS\0\0\0";
	uint8_t reply[sizeof(agreed)];
	uint32_t mark;
	size_t len;

	if (send(fd, probe, sizeof(probe), MSG_NOSIGNAL) < 0 ||
	    recv(fd, &mark, sizeof(mark), MSG_WAITALL) != sizeof(mark))
		return false;
	len = ntohl(mark) & INT32_MAX;
	expect(len <= sizeof(reply), "the probe drew a reply of %zu bytes", len);
	return recv(fd, reply, len, MSG_WAITALL) == sizeof(agreed) &&
	       memcmp(reply, agreed, sizeof(agreed)) == 0;
}

SSL *client_tls_new(int fd, const char *certificates, const char *identity)
{
	SSL_CTX *context = SSL_CTX_new(TLS_client_method());
	SSL *ssl;

	signal(SIGPIPE, SIG_IGN);
	expect(context && SSL_CTX_load_verify_file(context, text("%s/ca.pem", certificates).s),
	       "there is no authority in %s", certificates);
	SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
	SSL_CTX_set_mode(context,
			 SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_ENABLE_PARTIAL_WRITE);
	ssl = SSL_new(context);
	SSL_CTX_free(context);
	expect(ssl && SSL_set_fd(ssl, fd), "cannot make a TLS session");
	if (identity)
		expect(SSL_use_certificate_chain_file(
			       ssl, text("%s/%s.pem", certificates, identity).s) &&
			       SSL_use_PrivateKey_file(ssl,
						       text("%s/%s.key", certificates, identity).s,
						       SSL_FILETYPE_PEM),
		       "there is no certificate for %s", identity);
	return ssl;
}

SSL *client_tls_open(int fd, const struct client_options *options)
{
	SSL *ssl = client_tls_new(fd, options->certificates, options->identity);

	if (!client_tls_probe(fd) || SSL_connect(ssl) != 1) {
		SSL_free(ssl);
		return NULL;
	}
	must(fcntl(fd, F_SETFL, O_NONBLOCK));
	return ssl;
}

static ssize_t outcome(const SSL *ssl, size_t moved)
{
	errno = SSL_want_read(ssl) || SSL_want_write(ssl) ? errno : EPROTO;
	ERR_clear_error();
	return moved > 0 ? (ssize_t)moved : -1;
}

static void cork(const SSL *ssl, int on)
{
	int saved = errno;

	setsockopt(SSL_get_fd(ssl), IPPROTO_TCP, TCP_CORK, &on, sizeof(on));
	errno = saved;
}

/* The records of a large write share segments, as those of the Linux client do. */
ssize_t client_tls_send(SSL *ssl, const void *data, size_t len)
{
	bool large = len > SSL3_RT_MAX_PLAIN_LENGTH;
	size_t total = 0, sent;

	if (large)
		cork(ssl, true);
	while (total < len && SSL_write_ex(ssl, (const uint8_t *)data + total, len - total, &sent))
		total += sent;
	if (large)
		cork(ssl, false);
	return outcome(ssl, total);
}

/* Only whole records are taken, so that poll() shows whatever is left. */
ssize_t client_tls_recv(SSL *ssl, void *to, size_t size)
{
	size_t total = 0, got;

	errno = 0;
	while (size - total >= SSL3_RT_MAX_PLAIN_LENGTH &&
	       SSL_read_ex(ssl, (uint8_t *)to + total, size - total, &got))
		total += got;
	return outcome(ssl, total);
}
