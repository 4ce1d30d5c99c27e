/*
 * RPC-with-TLS, RFC 9289, as the daemon sees it: the certificates in force, and counters.
 *
 * A struct tls_config is immutable. A connection keeps the one under which it began, so replacing
 * it drops nothing but the clients that the new one no longer trusts.
 */
#pragma once

#include "rpc/util/report.h"

enum {
	TLS_MAX_PATH = 1024,
};

/* Paths of PEM files, or empty strings. */
struct tls_settings {
	char certificate[TLS_MAX_PATH]; /* ours, and then any intermediates */
	char key[TLS_MAX_PATH];
	char client_ca[TLS_MAX_PATH]; /* without it, no client is asked for a certificate */
	char crl[TLS_MAX_PATH];
};

struct tls_config;

/*
 * Reads and checks the files. *@config is NULL if TLS is off. Returns false, having reported why,
 * if they cannot be used, or if they are out of date and those in force are not.
 */
bool tls_config_load(const struct tls_settings *settings, struct tls_config **config,
		     const struct reporter *reporter);

/* Takes @config, or NULL, for the handshakes from now on. */
void tls_config_install(struct tls_config *config);

/* Accepts NULL. */
void tls_config_put(struct tls_config *config);

struct tls_complaint {
	char text[256];
};

/* Whether a handshake can succeed now, if @mutual with a client's certificate. Any thread. */
bool tls_is_usable(bool mutual, struct tls_complaint *why_not);

/* Starts the thread that shakes hands. */
int tls_start(void);

struct tls_stats {
	uint64_t connections; /* now */
	uint64_t handshakes, failed_handshakes;

	/* Seconds since 1970, or 0 if there is no such thing. */
	uint64_t certificate_expiry_seconds, crl_expiry_seconds;
};

/* Any thread. */
void tls_stats_read(struct tls_stats *stats);
