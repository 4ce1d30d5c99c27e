/* Shared by the files of xprt/tls/. */
#pragma once

#include "xprt/tls/openssl.h"
#include "xprt/tls/session.h"
#include "xprt/tls/tls.h"

/* When all of a set of certificates or revocation lists are valid. Zero is no limit. */
struct tls_period {
	time_t begins, ends;
};

struct tls_config {
	atomic_uint refs;
	SSL_CTX *context;
	bool has_client_ca;
	struct tls_period certificate, crl;
};

struct tls_session {
	SSL *ssl;
	int fd;
	unsigned int generation; /* of the configuration that last vouched for the client */
	unsigned int reads_left; /* system calls that the present operation may yet make */
	struct staging *staging; /* during a read */
	bool more_follows;	 /* another record comes straight after the one being written */
	bool wants_input;	 /* the latest read ended for want of bytes from the socket */
	bool established;
	bool failed;
	uint64_t records_sent;
	struct tls_complaint complaint;
};

/* config.c */

/* A reference to the configuration in force, or NULL. */
struct tls_config *tls_config_get(void);

/* It rises each time that a configuration is installed. */
extern atomic_uint tls_generation;

/* session.c */

/* NULL if memory is out or TLS is off. The caller still owns @fd. */
struct tls_session *tls_session_new(int fd);

/* Returns 0 when done, EV_READ or EV_WRITE to wait for, or -1 with tls_session_fault() set. */
int tls_session_accept(struct tls_session *session);

uint64_t tls_session_count(void);
