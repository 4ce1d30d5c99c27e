/* What both ends of RPC-with-TLS ask of OpenSSL: the server, and `rnfsctl ping --tls`. */
#pragma once

#include <openssl/ssl.h>

#include "rpc/util/base.h"

/* The list of protocols for ALPN: RFC 9289, 7.2. */
#define TLS_ALPN "\006sunrpc"

/* A context for TLS 1.3 and later, which knows the RFC's key purposes. NULL if memory is out. */
SSL_CTX *tls_context_new(const SSL_METHOD *method);

/* The callback with which that context checks a peer's chain. */
int tls_verify(int good, X509_STORE_CTX *check);

/* The cause of this thread's latest failure in OpenSSL, which is then forgotten. */
const char *tls_error(void);

/* Returned by value, so that a call can stand in an argument list. */
struct tls_text {
	char text[256];
};

/* As RFC 4514 spells it, in ASCII: "CN=alder,O=Example". A longer one is cut short. */
struct tls_text tls_name_text(const X509_NAME *name);

/* Seconds since 1970; 0 for NULL. */
time_t tls_time(const ASN1_TIME *time);

/* "2027-01-04 18:00:00 UTC" */
struct tls_text tls_time_text(time_t time);
