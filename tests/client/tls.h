/* RPC-with-TLS for the test client, with the files of tests/lab/certificates. */
#pragma once

#include <openssl/ssl.h>

#include "tests/client/client.h"

/* Sends the probe on a blocking socket. Returns whether the server has answered STARTTLS. */
bool client_tls_probe(int fd);

/* A session on @fd that has yet to shake hands. It shows the certificate @identity, unless NULL. */
SSL *client_tls_new(int fd, const char *certificates, const char *identity);

/* Probes, shakes hands, and makes the socket non-blocking. NULL if the server refuses. */
SSL *client_tls_open(int fd, const struct client_options *options);

/* These return as the system calls do. What was not sent must be offered again. */
ssize_t client_tls_send(SSL *ssl, const void *data, size_t len);
ssize_t client_tls_recv(SSL *ssl, void *to, size_t size);
