/*
 * Records in and out, through OpenSSL. The library reaches the socket through a BIO of ours, which
 * lets the records of one write share TCP segments, and which ends a read after so many system
 * calls, since a peer could send records without data for ever.
 *
 * OpenSSL's errors are queued by thread and a loop changes thread, so each operation starts by
 * clearing the queue.
 */
#include <event2/event.h>
#include <openssl/err.h>
#include <pthread.h>
#include <stdarg.h>
#include <sys/socket.h>

#include "xprt/tls/private.h"

enum {
	RECORD_SIZE = SSL3_RT_MAX_PLAIN_LENGTH,
	HELD_BY_LIBRARY = 2 * RECORD_SIZE, /* more than its buffer for input */
	STAGING_SIZE = 128 * KiB,
	MAX_READS = 32,

	/*
	 * What one key may protect under AES-GCM: RFC 8446, 5.5. A KeyUpdate makes the Linux client
	 * hang, so the connection is closed instead, and the client makes another.
	 */
	MAX_RECORDS = 23000000,
};

/*
 * The library asks for a record at a time, and each system call may cost an acknowledgement. So a
 * large read takes many records at once, and has used them all by the time that it returns.
 */
struct staging {
	size_t room; /* that the caller has left */
	struct slice left;
	uint8_t *bytes; /* or NULL, if memory is out */
};

static BIO_METHOD *socket_method;
static pthread_key_t staging_key;
static _Atomic uint64_t established;

/* Each thread that reads keeps one, which would be too large for its stack. */
static uint8_t *staging_buffer(void)
{
	uint8_t *bytes = pthread_getspecific(staging_key);

	if (bytes)
		return bytes;
	bytes = malloc(STAGING_SIZE);
	if (pthread_setspecific(staging_key, bytes) == 0)
		return bytes;
	free(bytes);
	return NULL;
}

static ssize_t receive(struct tls_session *session, void *to, size_t size)
{
	errno = EAGAIN;
	if (session->reads_left == 0)
		return -1;
	session->reads_left--;
	return recv(session->fd, to, size, 0);
}

/* Takes no more than is sure to fit in the caller's room, beside what the library already holds. */
static ssize_t receive_staged(struct tls_session *session, void *to, size_t size)
{
	struct staging *staging = session->staging;
	ssize_t got;

	if (staging->left.len == 0) {
		if (!staging->bytes || staging->room < 2 * HELD_BY_LIBRARY)
			return receive(session, to, size);
		got = receive(session, staging->bytes,
			      MIN(staging->room - HELD_BY_LIBRARY, STAGING_SIZE));
		if (got <= 0)
			return got;
		staging->left = slice_make(staging->bytes, (size_t)got);
	}
	size = MIN(size, staging->left.len);
	memcpy(to, staging->left.data, size);
	staging->left = slice_make(staging->left.data + size, staging->left.len - size);
	return (ssize_t)size;
}

static int socket_read(BIO *bio, char *to, int size)
{
	struct tls_session *session = BIO_get_data(bio);
	ssize_t got = session->staging ? receive_staged(session, to, (size_t)size)
				       : receive(session, to, (size_t)size);

	BIO_clear_retry_flags(bio);
	if (got < 0 && errno == EAGAIN)
		BIO_set_retry_read(bio);
	return (int)got;
}

static int socket_write(BIO *bio, const char *from, int len)
{
	const struct tls_session *session = BIO_get_data(bio);
	ssize_t sent = send(session->fd, from, (size_t)len,
			    MSG_NOSIGNAL | (session->more_follows ? MSG_MORE : 0));

	BIO_clear_retry_flags(bio);
	if (sent < 0 && errno == EAGAIN)
		BIO_set_retry_write(bio);
	return (int)sent;
}

static long socket_control(BIO *bio, int command, long number, void *pointer)
{
	return command == BIO_CTRL_FLUSH;
}

/* After a failure there is no method, and so never a session. */
static void set_up(void)
{
	if (pthread_key_create(&staging_key, free))
		return;
	socket_method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "rnfsd socket");
	if (!socket_method)
		return;
	BIO_meth_set_read(socket_method, socket_read);
	BIO_meth_set_write(socket_method, socket_write);
	BIO_meth_set_ctrl(socket_method, socket_control);
}

/* Ends the session, and records why. Returns -1. */
static PRINTF_LIKE(2) int fail(struct tls_session *session, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(session->complaint.text, sizeof(session->complaint.text), format, args);
	va_end(args);
	session->failed = true;
	errno = EPROTO;
	return -1;
}

static void blame_certificate(struct tls_session *session, X509_STORE_CTX *check)
{
	const X509 *certificate = X509_STORE_CTX_get0_cert(check);

	fail(session, "its certificate \"%s\", issued by \"%s\", is refused: %s",
	     tls_name_text(X509_get_subject_name(certificate)).text,
	     tls_name_text(X509_get_issuer_name(certificate)).text,
	     X509_verify_cert_error_string(X509_STORE_CTX_get_error(check)));
}

static int verify_client(int good, X509_STORE_CTX *check)
{
	const SSL *ssl = X509_STORE_CTX_get_ex_data(check, SSL_get_ex_data_X509_STORE_CTX_idx());

	if (tls_verify(good, check))
		return true;
	blame_certificate(SSL_get_app_data(ssl), check);
	return false;
}

struct tls_session *tls_session_new(int fd)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	unsigned int generation = tls_generation;
	struct tls_config *config = tls_config_get();
	struct tls_session *session = config ? calloc(1, sizeof(*session)) : NULL;
	BIO *bio;

	if (session)
		session->ssl = SSL_new(config->context);
	tls_config_put(config);
	pthread_once(&once, set_up);
	bio = session && session->ssl && socket_method ? BIO_new(socket_method) : NULL;
	if (!bio) {
		tls_session_free(session);
		return NULL;
	}
	session->fd = fd;
	session->generation = generation;
	BIO_set_data(bio, session);
	BIO_set_init(bio, true);
	SSL_set_bio(session->ssl, bio, bio);
	SSL_set_app_data(session->ssl, session);
	SSL_set_verify(session->ssl, SSL_get_verify_mode(session->ssl), verify_client);
	return session;
}

/* After a call into OpenSSL has failed: returns EV_READ or EV_WRITE to wait for, or -1. */
static int classify(struct tls_session *session)
{
	if (session->failed)
		return -1;
	switch (SSL_get_error(session->ssl, -1)) {
	case SSL_ERROR_WANT_READ:
		return EV_READ;
	case SSL_ERROR_WANT_WRITE:
		return EV_WRITE;
	case SSL_ERROR_SSL:
		return fail(session, "TLS error: %s", tls_error());
	default:
		session->failed = true;
		return -1;
	}
}

int tls_session_accept(struct tls_session *session)
{
	ERR_clear_error();
	session->reads_left = MAX_READS;
	if (SSL_accept(session->ssl) != 1)
		return classify(session);
	/* Until now, whatever followed the handshake was left in the socket for the loop to see. */
	SSL_set_read_ahead(session->ssl, true);
	session->established = true;
	established++;
	return 0;
}

static bool verify_again(struct tls_session *session, const struct tls_config *config)
{
	X509_STORE_CTX *check = X509_STORE_CTX_new();
	SSL *ssl = session->ssl;
	bool good =
		check &&
		X509_STORE_CTX_init(check, SSL_CTX_get_cert_store(config->context),
				    SSL_get0_peer_certificate(ssl), SSL_get_peer_cert_chain(ssl)) &&
		X509_STORE_CTX_set_default(check, "ssl_client") &&
		X509_STORE_CTX_set_ex_data(check, SSL_get_ex_data_X509_STORE_CTX_idx(), ssl);

	if (good) {
		X509_STORE_CTX_set_verify_cb(check, verify_client);
		good = X509_verify_cert(check) == 1;
	}
	X509_STORE_CTX_free(check);
	ERR_clear_error();
	return good;
}

/* A reload may have revoked the client's certificate, or withdrawn its authority. */
static void check_client_again(struct tls_session *session)
{
	struct tls_config *config;

	session->generation = tls_generation;
	if (!SSL_get0_peer_certificate(session->ssl))
		return;
	config = tls_config_get();
	if (!(config && verify_again(session, config)) && !session->failed)
		fail(session, "its certificate can no longer be checked");
	tls_config_put(config);
}

/* The bytes that were moved come first. A failure is reported by the next call. */
static ssize_t result(const struct tls_session *session, size_t moved)
{
	errno = session->failed ? EPROTO : EAGAIN;
	return moved > 0 ? (ssize_t)moved : -1;
}

static size_t size_of(const struct iovec *iov, size_t count)
{
	size_t size = 0;

	for (size_t i = 0; i < count; i++)
		size += iov[i].iov_len;
	return size;
}

ssize_t tls_session_readv(struct tls_session *session, const struct iovec *iov, size_t count)
{
	size_t total = 0, filled = 0, got;
	struct staging staging = { .room = size_of(iov, count), .bytes = staging_buffer() };

	session->staging = &staging;
	ERR_clear_error();
	if (unlikely(session->generation != tls_generation))
		check_client_again(session);
	session->reads_left = MAX_READS;
	session->wants_input = false;
	while (count > 0 && !session->failed) {
		if (filled == iov->iov_len) {
			iov++, count--, filled = 0;
			continue;
		}
		if (!SSL_read_ex(session->ssl, (uint8_t *)iov->iov_base + filled,
				 iov->iov_len - filled, &got)) {
			/* Only a KeyUpdate of ours, which the peer has asked for, can be in the
			 * way. */
			if (classify(session) == EV_WRITE)
				fail(session,
				     "it asked for a new key, and does not read the answer");
			session->wants_input = true;
			break;
		}
		filled += got;
		total += got;
		staging.room -= got;
		/* The library read ahead and found nothing, so the socket is probably empty. */
		if (staging.left.len == 0 && !SSL_has_pending(session->ssl))
			break;
	}
	session->staging = NULL;
	if (staging.left.len > 0 && !session->failed)
		fail(session, "its records could not all be read");
	return result(session, total);
}

bool tls_session_has_input(const struct tls_session *session)
{
	return session->failed || (!session->wants_input && SSL_has_pending(session->ssl));
}

/* A place in an array of pieces. */
struct cursor {
	const struct iovec *iov;
	size_t offset;
};

/* Takes the next @len bytes: where they lie if that is in one piece, or else joined in @spare. */
static const uint8_t *take(struct cursor *at, size_t len, uint8_t *spare)
{
	for (size_t joined = 0; joined < len;) {
		const uint8_t *from = (const uint8_t *)at->iov->iov_base + at->offset;
		size_t part = MIN(len - joined, at->iov->iov_len - at->offset);

		at->offset += part;
		if (at->offset == at->iov->iov_len)
			*at = (struct cursor){ at->iov + 1, 0 };
		if (part == len)
			return from;
		memcpy(spare + joined, from, part);
		joined += part;
	}
	return spare;
}

ssize_t tls_session_writev(struct tls_session *session, const struct iovec *iov, size_t count)
{
	struct cursor at = { iov, 0 };
	uint8_t spare[RECORD_SIZE];
	size_t total = size_of(iov, count), sent = 0;

	ERR_clear_error();
	if (unlikely(session->records_sent >= MAX_RECORDS))
		return fail(session, "its TLS key has protected as much as one key may");
	while (sent < total && !session->failed) {
		size_t len = MIN(total - sent, RECORD_SIZE), taken;

		session->more_follows = sent + len < total;
		if (!SSL_write_ex(session->ssl, take(&at, len, spare), len, &taken)) {
			classify(session);
			break;
		}
		session->records_sent++;
		sent += taken;
		/* A record that had to wait, or a client that asked for small ones, takes less. */
		if (taken < len)
			break;
	}
	session->more_follows = false;
	return result(session, sent);
}

const char *tls_session_fault(const struct tls_session *session)
{
	return *session->complaint.text ? session->complaint.text : NULL;
}

char *tls_session_client(const struct tls_session *session)
{
	const X509 *certificate = SSL_get0_peer_certificate(session->ssl);

	return certificate ? strdup(tls_name_text(X509_get_subject_name(certificate)).text) : NULL;
}

uint64_t tls_session_count(void)
{
	return established;
}

void tls_session_free(struct tls_session *session)
{
	if (!session)
		return;
	if (session->established && !session->failed)
		SSL_shutdown(session->ssl);
	established -= session->established;
	SSL_free(session->ssl);
	ERR_clear_error();
	free(session);
}
