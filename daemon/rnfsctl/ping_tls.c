/* `rnfsctl ping --tls`. It checks the server's certificate as the Linux client's tlshd does. */
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <signal.h>

#include "daemon/rnfsctl/ping_socket.h"
#include "rpc/proto/auth.h"
#include "xprt/tls/openssl.h"

struct tls_stream {
	struct ping_stream stream;
	SSL *ssl;
};

/* In TLS 1.3 a server refuses the client's certificate only after the client has finished. */
static int explain_failure(struct ping *ping, const SSL *ssl)
{
	int reason = ERR_GET_REASON(ERR_peek_error());

	if (SSL_get_error(ssl, -1) != SSL_ERROR_SSL)
		return errno ? ping_socket_error() : -ECONNRESET;
	if (reason > SSL_AD_REASON_OFFSET && SSL_get_certificate(ssl) &&
	    SSL_get0_peer_certificate(ssl))
		snprintf(ping->fault, sizeof(ping->fault), "the server refuses our certificate: %s",
			 SSL_alert_desc_string_long(reason - SSL_AD_REASON_OFFSET));
	else
		snprintf(ping->fault, sizeof(ping->fault), "%s", tls_error());
	return -EPROTO;
}

static int send_sealed(struct ping *ping, struct ping_stream *stream, const void *data, size_t len)
{
	SSL *ssl = container_of(stream, struct tls_stream, stream)->ssl;
	uint8_t unused;

	if (SSL_write(ssl, data, (int)len) > 0)
		return 0;
	/* A server that has hung up may have said why. */
	ERR_clear_error();
	SSL_read(ssl, &unused, sizeof(unused));
	return explain_failure(ping, ssl);
}

static int receive_sealed(struct ping *ping, struct ping_stream *stream, void *to, size_t len)
{
	SSL *ssl = container_of(stream, struct tls_stream, stream)->ssl;

	errno = 0;
	for (size_t total = 0, got; total < len; total += got) {
		if (!SSL_read_ex(ssl, (uint8_t *)to + total, len - total, &got))
			return explain_failure(ping, ssl);
	}
	return 0;
}

static bool load_files(struct ping *ping, SSL_CTX *context)
{
	const struct ping_tls_files *files = &ping->tls;
	const char *key = files->key ?: files->certificate, *bad = NULL;

	if (!files->ca)
		SSL_CTX_set_default_verify_paths(context);
	if (files->ca && SSL_CTX_load_verify_file(context, files->ca) != 1)
		bad = files->ca;
	else if (files->certificate &&
		 SSL_CTX_use_certificate_chain_file(context, files->certificate) != 1)
		bad = files->certificate;
	else if (key && SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) != 1)
		bad = key;
	return !bad || ping_step(ping, "files", false, "cannot use %s: %s", bad, tls_error());
}

static SSL *new_session(struct ping *ping)
{
	SSL_CTX *context = tls_context_new(TLS_client_method());
	SSL *ssl = context && load_files(ping, context) ? SSL_new(context) : NULL;

	SSL_CTX_free(context);
	if (!ssl)
		return NULL;
	SSL_set_alpn_protos(ssl, (const uint8_t *)TLS_ALPN, sizeof(TLS_ALPN) - 1);
	if (!X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), ping->host)) {
		SSL_set1_host(ssl, ping->host);
		SSL_set_tlsext_host_name(ssl, ping->host);
	}
	return ssl;
}

static bool probe(struct ping *ping, struct ping_stream *plain)
{
	uint8_t call[PING_MAX_MESSAGE], reply[PING_MAX_MESSAGE], wanted[RPC_STARTTLS_SIZE];
	struct slice message = ping_encode_null((uint32_t)clock_ns(), 3, RPC_AUTH_TLS, call);
	struct xdr_out out = xdr_out_make(wanted, sizeof(wanted));
	ssize_t len = ping_exchange_records(ping, plain, message, reply);

	if (len < 0)
		return ping_step(ping, "starttls", false, "%s", strerror((int)-len));
	rpc_put_starttls(&out, message);
	if (!slice_equal(slice_make(reply, (size_t)len), xdr_written(&out)))
		return ping_step(ping, "starttls", false,
				 "the server does not offer TLS; rnfsd needs tls_certificate");
	return ping_step(ping, "starttls", true, "the server offers TLS");
}

/* "DNS:alder.example.org, IP Address:192.0.2.1" */
static struct tls_text names_in(const X509 *certificate)
{
	int at = X509_get_ext_by_NID(certificate, NID_subject_alt_name, -1);
	struct tls_text names = { "" };
	BIO *memory = BIO_new(BIO_s_mem());

	if (memory && at >= 0 && X509V3_EXT_print(memory, X509_get_ext(certificate, at), 0, 0))
		BIO_read(memory, names.text, sizeof(names.text) - 1);
	BIO_free(memory);
	for (char *c = names.text; *c; c++) {
		if (*c < ' ' || *c > '~')
			*c = '?';
	}
	return *names.text ? names : tls_name_text(X509_get_subject_name(certificate));
}

static bool blame_certificate(struct ping *ping, const X509 *certificate, long error)
{
	const char *fault = X509_verify_cert_error_string(error);

	switch (error) {
	case X509_V_ERR_HOSTNAME_MISMATCH:
	case X509_V_ERR_IP_ADDRESS_MISMATCH:
		return ping_step(ping, "tls", false,
				 "the server's certificate is not for %s, but for %s", ping->host,
				 names_in(certificate).text);
	case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
	case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
	case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
		return ping_step(
			ping, "tls", false,
			"the server's certificate is issued by \"%s\", which %s does not trust",
			tls_name_text(X509_get_issuer_name(certificate)).text,
			ping->tls.ca ?: "this machine (without --ca)");
	default:
		return ping_step(ping, "tls", false,
				 "the server's certificate, valid from %s to %s, is refused: %s",
				 tls_time_text(tls_time(X509_get0_notBefore(certificate))).text,
				 tls_time_text(tls_time(X509_get0_notAfter(certificate))).text,
				 fault);
	}
}

/* OpenSSL does not keep a certificate that it has refused, so this blames it at once. */
static int verify_server(int good, X509_STORE_CTX *check)
{
	const SSL *ssl = X509_STORE_CTX_get_ex_data(check, SSL_get_ex_data_X509_STORE_CTX_idx());

	return tls_verify(good, check) ||
	       blame_certificate(SSL_get_app_data(ssl), X509_STORE_CTX_get0_cert(check),
				 X509_STORE_CTX_get_error(check));
}

static bool shake_hands(struct ping *ping, SSL *ssl)
{
	const X509 *certificate;
	int err;

	SSL_set_app_data(ssl, ping);
	SSL_set_verify(ssl, SSL_VERIFY_PEER, verify_server);
	ERR_clear_error();
	errno = 0;
	if (SSL_connect(ssl) != 1) {
		if (SSL_get_verify_result(ssl) != X509_V_OK)
			return false;
		err = explain_failure(ping, ssl);
		return ping_step(ping, "tls", false, "%s",
				 *ping->fault ? ping->fault : strerror(-err));
	}
	certificate = SSL_get0_peer_certificate(ssl);
	return ping_step(ping, "tls", true, "%s with %s; the certificate is for %s, until %s",
			 SSL_get_version(ssl), SSL_get_cipher_name(ssl), names_in(certificate).text,
			 tls_time_text(tls_time(X509_get0_notAfter(certificate))).text);
}

static void *open_tls(struct ping *ping)
{
	static struct tls_stream tls = { { -1, send_sealed, receive_sealed }, NULL };
	struct ping_stream *plain;

	signal(SIGPIPE, SIG_IGN);
	tls.ssl = new_session(ping);
	plain = tls.ssl ? ping_tcp.open(ping) : NULL;
	if (plain && probe(ping, plain) && SSL_set_fd(tls.ssl, plain->fd) &&
	    shake_hands(ping, tls.ssl)) {
		tls.stream.fd = plain->fd;
		return &tls.stream;
	}
	if (plain)
		ping_tcp.close(plain);
	SSL_free(tls.ssl);
	return NULL;
}

static void close_tls(void *connection)
{
	struct tls_stream *tls = container_of(connection, struct tls_stream, stream);

	SSL_shutdown(tls->ssl);
	SSL_free(tls->ssl);
	ping_tcp.close(connection);
}

const struct ping_transport ping_tls = { "tcp", NFS_PORT, open_tls, ping_exchange_records,
					 close_tls };
