/* Shared by the files of rpc/gss/, and by nothing else. */
#pragma once

#include <gssapi/gssapi_ext.h>
#include <gssapi/gssapi_krb5.h>
#include <pthread.h>

#include "rpc/gss/gss.h"
#include "rpc/gss/window.h"
#include "rpc/table.h"

#define RPCSEC_SERVICE "nfs" /* the first part of the server's principals */

enum {
	RPCSEC_VERSION = 1,
	RPCSEC_HANDLE_SIZE = 16,
	RPCSEC_MAX_OVERHEAD = 64, /* of a checksum, and of a wrap token's header or trailer */
};

enum rpcsec_proc {
	RPCSEC_DATA = 0,
	RPCSEC_INIT = 1,
	RPCSEC_CONTINUE_INIT = 2,
	RPCSEC_DESTROY = 3,
};

enum rpcsec_service {
	RPCSEC_NONE = 1,
	RPCSEC_INTEGRITY = 2,
	RPCSEC_PRIVACY = 3,
};

/* What the context's encryption type adds to a message, whatever its length. */
struct rpcsec_sizes {
	size_t checksum, header, trailer;
};

struct rpcsec_context {
	/* Fixed. */
	uint8_t handle[RPCSEC_HANDLE_SIZE];
	struct rpc_principal principal;
	struct rpcsec_sizes sizes;
	int64_t expires_at;

	atomic_uint refs;

	/* Under context.c's lock. */
	struct table_node node;
	TAILQ_ENTRY(rpcsec_context) link;
	bool listed;

	/* Under this lock: the library lets one thread at a time use a context. */
	pthread_mutex_t lock;
	gss_ctx_id_t gss;
	struct rpcsec_window window;

	char name[];
};

/* context.c */

int rpcsec_contexts_start(unsigned int max_contexts);

/* Takes @gss unless it returns NULL. These two give a reference. */
struct rpcsec_context *rpcsec_context_add(gss_ctx_id_t gss, struct slice name,
					  const struct rpcsec_sizes *sizes, uint32_t lifetime_s);
struct rpcsec_context *rpcsec_context_find(struct slice handle);
void rpcsec_context_put(struct rpcsec_context *context);

/* Requests that have it already go on. */
void rpcsec_context_remove(struct rpcsec_context *context);

/* protect.c. These take the context's lock. */

/* False for an encryption type older than RFC 4121, whose tokens vary in layout. */
bool rpcsec_measure(gss_ctx_id_t gss, struct rpcsec_sizes *sizes);

/* Writes sizes.checksum bytes to @checksum. */
bool rpcsec_sign(struct rpcsec_context *context, struct slice message, uint8_t *checksum);
bool rpcsec_sign_number(struct rpcsec_context *context, uint32_t number, uint8_t *checksum);
bool rpcsec_verify(struct rpcsec_context *context, struct slice message, struct slice checksum);

/* In place. @token has room for the header, @len bytes of message, and room for the trailer. */
bool rpcsec_encrypt(struct rpcsec_context *context, uint8_t *token, size_t len);
bool rpcsec_decrypt(struct rpcsec_context *context, struct slice token, struct slice *message);

/* accept.c: the handler for both messages that create a context. */
enum rpc_verdict rpcsec_create(struct rpc_req *req);
