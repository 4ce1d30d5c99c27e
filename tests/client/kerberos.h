/*
 * RPCSEC_GSS (RFC 2203) for the test client. Calls are built and read as plain messages: each send
 * seals a copy under a new sequence number, and each reply is checked and unwrapped as it arrives.
 * It uses GSS-API's copying calls, where the server uses those that work in place.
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

struct kerberos {
	uint32_t next_sequence, window;
	struct buffer token, handle;

	/* Private. */
	struct gss_ctx_id_struct *gss;
	struct gss_cred_id_struct *cred;
	struct gss_name_struct *service;
};

/* Runs tests/lab/kdc, of the checkout at @top, and points this process at its realm. */
void kerberos_start_kdc(const char *top, const char *dir, const char *principals);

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
