/*
 * The switch to TLS, and the stream that follows: done right, done wrong, and done at random from
 * $SEED. $ROUNDS sets the length of the random tests.
 *
 * Run: cell check host asan XPRTSEC=mtls
 * Run: cell full host tsan XPRTSEC=mtls
 * Run: cell full host asan XPRTSEC=mtls FORCE_DEFER=1 ROUNDS=600
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "tests/client/tls.h"
#include "tests/harness/harness.h"

enum {
	FLAVOR_TLS = 7,
	PROBE_WORDS = 11, /* with its mark */
};

static unsigned int rounds(void)
{
	return strtoul(getenv("ROUNDS") ?: "150", NULL, 10);
}

static int dial(void)
{
	const struct sockaddr_in address = {
		AF_INET, htons(PORT_NFS), { htonl(INADDR_LOOPBACK) }, { 0 }
	};
	const struct timeval patience = { .tv_sec = PATIENCE_MS / 1000 };
	int fd = must(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));

	must(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)));
	must(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)));
	must(connect(fd, (const struct sockaddr *)&address, sizeof(address)));
	return fd;
}

static void await_hang_up(int fd)
{
	uint8_t unused[4096];
	ssize_t got;

	while ((got = recv(fd, unused, sizeof(unused), 0)) > 0)
		continue;
	expect(got == 0 || errno == ECONNRESET, "the server does not hang up");
	close(fd);
}

static void append_record(struct buffer *to, const struct call *call)
{
	uint32_t mark = htonl(UINT32_C(0x80000000) | call->out.len);

	buffer_append(to, &mark, sizeof(mark));
	buffer_append(to, call->out.data, call->out.len);
}

static void append_probe(struct buffer *to)
{
	const uint32_t words[PROBE_WORDS] = {
		0x80000028, 1, CALL, 2, PROGRAM_NFS, 3, 0, FLAVOR_TLS
	};

	for (size_t i = 0; i < PROBE_WORDS; i++)
		buffer_append(to, &(uint32_t){ htonl(words[i]) }, sizeof(uint32_t));
}

/* A call that would succeed under TLS, and leave a trace. */
static void append_mkdir(struct buffer *to)
{
	struct call *call = v3_start(call_scratch(client), V3_MKDIR, &root, "intruder");

	v3_put_sattr(call, V3_MODE(0755));
	append_record(to, call);
}

static void assert_bad_credential(struct client *caller, uint32_t procedure, struct slice body)
{
	struct call *call = call_scratch(caller);

	caller->cred = (struct cred){ .flavor = FLAVOR_TLS, .body = body };
	assert_int_equal(call_try(call_start(call, PROGRAM_NFS, 3, procedure)), RPC_AUTHERROR);
	assert_int_equal(call->error.re_why, AUTH_BADCRED);
	caller->cred = cred_sys(0, 0);
	v3_null(caller);
}

static void only_the_true_probe_is_taken_up(void)
{
	struct client_options options = server_nfs_options(server);
	struct client *clear;

	options.certificates = NULL;
	clear = connect_with(options);
	assert_bad_credential(clear, V3_GETATTR, bytes_of(""));
	assert_bad_credential(clear, V3_NULL, bytes_of("body"));
	assert_bad_credential(client, V3_NULL, bytes_of(""));
}

static void clear_text_after_the_probe_is_never_run(void)
{
	struct buffer bytes = { 0 };
	uint8_t agreement[36];
	int fd = dial();
	SSL *ssl = client_tls_new(fd, server->certificates, "alder");

	export_to("*(rw,insecure,xprtsec=mtls)");
	append_probe(&bytes);
	append_mkdir(&bytes);
	must(send(fd, bytes.data, bytes.len, 0));
	assert_int_equal(recv(fd, agreement, sizeof(agreement), MSG_WAITALL), sizeof(agreement));
	assert_int_equal(SSL_connect(ssl), 1);
	SSL_shutdown(ssl);
	await_hang_up(fd);
	assert_false(local_exists("intruder"));
	SSL_free(ssl);
	free(bytes.data);
}

static void older_versions_and_other_protocols_are_refused(void)
{
	for (int attempt = 0; attempt < 3; attempt++) {
		const char *protocols = attempt == 1 ? "\2h2" : "\2h2\6sunrpc";
		int fd = dial();
		SSL *ssl = client_tls_new(fd, server->certificates, NULL);
		const uint8_t *chosen;
		unsigned int len;

		if (attempt == 0)
			SSL_set_max_proto_version(ssl, TLS1_2_VERSION);
		SSL_set_alpn_protos(ssl, (const uint8_t *)protocols, strlen(protocols));
		assert_true(client_tls_probe(fd));
		assert_int_equal(SSL_connect(ssl) == 1, attempt == 2);
		SSL_get0_alpn_selected(ssl, &chosen, &len);
		assert_bytes_equal(slice_make(chosen, len), bytes_of(attempt == 2 ? "sunrpc" : ""));
		SSL_free(ssl);
		close(fd);
	}
}

static void a_silent_handshake_is_ended_and_delays_nobody(void)
{
	int silent[50];

	for (size_t i = 0; i < ARRAY_SIZE(silent); i++) {
		silent[i] = dial();
		assert_true(client_tls_probe(silent[i]));
		must(send(silent[i], "\26\3\1", i % 4, 0));
	}
	assert_ok(v3_getattr(connect_another(), &root, NULL));
	for (size_t i = 0; i < ARRAY_SIZE(silent); i++)
		await_hang_up(silent[i]);
	assert_true(server_logged(server, "did not finish the handshake in time"));
}

static void mutate(uint64_t *seed, struct buffer *bytes)
{
	for (uint64_t left = 1 + random_below(seed, 3); left > 0 && bytes->len > 0; left--) {
		size_t at = random_below(seed, bytes->len), more = random_below(seed, 300);

		switch (random_below(seed, 5)) {
		case 0:
			bytes->len = at;
			break;
		case 1:
			random_fill(seed, buffer_reserve(bytes, more + 1), more);
			bytes->len += more;
			break;
		case 2:
			bytes->data[at] = (uint8_t)random_next(seed);
			break;
		default:
			bytes->data[at] ^= 1U << random_below(seed, 8);
		}
	}
}

/* Sends @bytes in two pieces, and empties it. With @spoil they are changed, and are the last. */
static void send_flight(int fd, struct buffer *bytes, bool spoil, uint64_t *seed)
{
	size_t cut;

	if (spoil)
		mutate(seed, bytes);
	cut = random_below(seed, bytes->len + 1);
	send(fd, bytes->data, cut, MSG_NOSIGNAL);
	send(fd, bytes->data + cut, bytes->len - cut, MSG_NOSIGNAL);
	bytes->len = 0;
	if (spoil)
		shutdown(fd, SHUT_WR);
}

static void take_output(SSL *ssl, struct buffer *to)
{
	char *data;
	long len = BIO_get_mem_data(SSL_get_wbio(ssl), &data);

	buffer_append(to, data, (size_t)len);
	BIO_reset(SSL_get_wbio(ssl));
}

/* The client's flights are the probe, its hello, its Finished, and a KeyUpdate with a NULL call. */
static void spoil_one_flight(uint64_t *seed)
{
	uint64_t spoilt = random_below(seed, 4);
	int fd = dial();
	SSL *ssl = client_tls_new(fd, server->certificates, random_below(seed, 2) ? "alder" : NULL);
	struct buffer bytes = { 0 };
	uint8_t agreement[36];

	SSL_set0_wbio(ssl, BIO_new(BIO_s_mem()));
	append_probe(&bytes);
	send_flight(fd, &bytes, spoilt == 0, seed);
	if (spoilt >= 1) {
		assert_int_equal(recv(fd, agreement, sizeof(agreement), MSG_WAITALL),
				 sizeof(agreement));
		must(fcntl(fd, F_SETFL, O_NONBLOCK));
		SSL_connect(ssl);
		must(fcntl(fd, F_SETFL, 0));
		take_output(ssl, &bytes);
		send_flight(fd, &bytes, spoilt == 1, seed);
	}
	if (spoilt >= 2) {
		assert_int_equal(SSL_connect(ssl), 1);
		take_output(ssl, &bytes);
		send_flight(fd, &bytes, spoilt == 2, seed);
	}
	if (spoilt == 3) {
		append_record(&bytes, call_start(call_scratch(client), PROGRAM_NFS, 3, V3_NULL));
		SSL_key_update(ssl, SSL_KEY_UPDATE_REQUESTED);
		assert_int_equal(SSL_write(ssl, bytes.data, (int)bytes.len), bytes.len);
		bytes.len = 0;
		take_output(ssl, &bytes);
		if (random_below(seed, 2))
			append_mkdir(&bytes);
		send_flight(fd, &bytes, true, seed);
	}
	await_hang_up(fd);
	SSL_free(ssl);
	free(bytes.data);
}

static void a_spoilt_switch_ends_its_connection_and_nothing_else(void)
{
	uint64_t seed = random_seed();

	export_to("*(rw,insecure,xprtsec=tls:mtls)");
	for (unsigned int round = 0; round < rounds(); round++)
		spoil_one_flight(&seed);
	assert_false(local_exists("intruder"));
	assert_ok(v3_getattr(client, &root, NULL));
	server_await_stat(server, "tls_connections", 1, 1);
	server_await_stat(server, "connections", 1, 1);
}

/* A small window and a small budget make the server stop and resume in mid-record, both ways. */
static void pipelined_transfers_of_any_size_arrive_whole(void)
{
	struct client_options options = server_nfs_options(server);
	struct slice data = noise(io_max);
	const struct fh *source = make_file("source", data, 0644),
			*sink = make_file("sink", data, 0644);
	uint64_t seed = random_seed();
	struct client *caller;

	options.receive_buffer = 64 * KiB;
	caller = connect_with(options);
	for (unsigned int round = 0; round < rounds(); round++) {
		struct call *call = call_new(caller);
		uint32_t len = 1 + random_below(&seed, io_max >> random_below(&seed, 4) * 4);
		uint32_t at = random_below(&seed, io_max - len + 1);
		struct slice *part = call->user = test_memory(sizeof(*part));

		*part = slice_make(data.data + at, len);
		if (random_below(&seed, 2))
			v3_put_read(call, source, at, len);
		else
			memcpy(v3_put_write(call, sink, at, len, WRITE_UNSTABLE), part->data, len);
		call_send(call);
	}
	for (unsigned int round = 0; round < rounds(); round++) {
		struct call *call = client_receive(caller, PATIENCE_MS);
		struct v3_data got;

		expect(call, "a call is never answered");
		if (call->procedure == V3_READ) {
			assert_ok(v3_get_read(call, &got));
			assert_bytes_equal(got.bytes, *(struct slice *)call->user);
		} else {
			assert_ok(v3_get_write(call, NULL));
		}
		call_free(call);
	}
	assert_true(local_holds("sink", data));
}

static const struct wire_test tests[] = {
	WIRE_TEST(only_the_true_probe_is_taken_up),
	WIRE_TEST(clear_text_after_the_probe_is_never_run),
	WIRE_TEST(older_versions_and_other_protocols_are_refused),
	WIRE_TEST(a_spoilt_switch_ends_its_connection_and_nothing_else),
	WIRE_TEST(pipelined_transfers_of_any_size_arrive_whole,
		  .settings = "memory_budget_mib = 8;"),
	WIRE_TEST(a_silent_handshake_is_ended_and_delays_nobody, .settings = "stall_timeout = 2;"),
};

WIRE_MAIN(tests)
