/*
 * RPCSEC_GSS (RFC 2203) for the test client. Calls are built and read as plain messages: each send
 * seals a copy under a new sequence number, and each reply is checked and unwrapped as it arrives.
 * Its tokens are MIT's, as a second opinion on the server's.
 */
#pragma once

#include "tests/client/client.h"

enum kerberos_flavor {
	KRB5 = 390003,
	KRB5I,
	KRB5P,
};

enum kerberos_proc {
	KERBEROS_DATA,
	KERBEROS_INIT,
	KERBEROS_CONTINUE_INIT,
	KERBEROS_DESTROY,
};

struct kerberos;

/* Makes and checks a context's tokens. Each gives up if it fails. */
struct kerberos_tokens {
	/* Appends a checksum of @message, which may lie in @out. */
	void (*sign)(struct kerberos *context, struct slice message, struct buffer *out);
	void (*verify)(struct kerberos *context, struct slice message, struct slice checksum);
	/* Appends the encryption of @number, as a word, and @rest. */
	void (*wrap)(struct kerberos *context, uint32_t number, struct slice rest,
		     struct buffer *out);
	/* Returns the plain text, which it leaves within @token. */
	struct slice (*unwrap)(struct kerberos *context, struct slice token);
};

struct kerberos {
	uint32_t next_sequence, window;
	struct buffer token, handle;
	struct gss_ctx_id_struct *gss;
	struct gss_cred_id_struct *cred;
	struct gss_name_struct *service;
	const struct kerberos_tokens *tokens; /* MIT's, unless replaced */
	void *keys;			      /* for a replacement; freed with the context */
};

/* Runs tests/lab/kdc, of the checkout at @top, and points this process at its realm. */
void kerberos_start_kdc(const char *top, const char *dir, const char *principals);

/* Runs a command of kadmin on that realm. */
void kerberos_administer(const char *command);

/*
 * Gets a ticket for @service and makes the token to present. Sends nothing to the server.
 * @enctype is that of the session key, or 0 for any.
 */
struct kerberos *kerberos_new(const char *principal, const char *service, int32_t enctype);
void kerberos_free(struct kerberos *context);

/* Starts a message that creates a context, with the token as its argument. */
struct call *kerberos_put_creation(struct call *call, uint32_t version, enum kerberos_proc proc,
				   struct slice token);

/* Presents the token, and returns the server's major status. */
uint32_t kerberos_establish(struct kerberos *context, struct client *client);

static inline struct cred cred_kerberos(struct kerberos *context, enum kerberos_flavor flavor)
{
	return (struct cred){ .flavor = flavor, .kerberos = context };
}

/* Makes call->gss.sealed the message as it would be sent now, which takes a sequence number. */
void kerberos_seal(struct call *call);

/* For the rest of the client. */
void kerberos_send(struct call *call);
void kerberos_open_reply(struct call *call, const struct opaque_auth *verifier);
