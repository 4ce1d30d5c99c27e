/* Shared by the files of rpc/gss/, and by nothing else. */
#pragma once

#include <gssapi/gssapi_ext.h>
#include <gssapi/gssapi_krb5.h>

#include "rpc/gss/gss.h"
#include "rpc/gss/token.h"
#include "rpc/gss/window.h"
#include "rpc/proto/auth.h"
#include "rpc/util/mutex.h"
#include "rpc/util/table.h"

#define RPCSEC_SERVICE "nfs" /* the first part of the server's principals */

enum {
	RPCSEC_VERSION = 1,
	RPCSEC_HANDLE_SIZE = 16,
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

struct rpcsec_context {
	/* Fixed. */
	uint8_t handle[RPCSEC_HANDLE_SIZE];
	struct rpc_principal principal;
	int64_t expires_at;

	atomic_uint refs;
	struct token_keys keys;

	/* Under context.c's mutex. */
	struct table_node node;
	TAILQ_ENTRY(rpcsec_context) link;
	bool listed;

	struct mutex window_mutex;
	struct rpcsec_window window;

	char name[];
};

/* context.c */

int rpcsec_contexts_start(unsigned int max_contexts);

/* Adding and finding a context each give a reference, or NULL. */
struct rpcsec_context *rpcsec_context_add(const struct token_keys *keys, struct slice name,
					  uint32_t lifetime_s);
struct rpcsec_context *rpcsec_context_insert(const uint8_t handle[RPCSEC_HANDLE_SIZE],
					     const struct token_keys *keys, struct slice name,
					     int64_t expires_at);
struct rpcsec_context *rpcsec_context_find(struct slice handle);
void rpcsec_context_put(struct rpcsec_context *context);

/* Calls @visit under the mutex, for the least recently used first. */
void rpcsec_contexts_each(void (*visit)(const struct rpcsec_context *context, void *arg),
			  void *arg);

/* Requests that already hold @context go on using it. */
void rpcsec_context_remove(struct rpcsec_context *context);

/* The verifier of a reply. Writes token_suffix_size() bytes. */
static inline bool rpcsec_sign_number(struct rpcsec_context *context, uint32_t number, uint8_t *mic)
{
	uint8_t word[XDR_UNIT];

	store_be32(word, number);
	return token_sign(&context->keys, slice_make(word, sizeof(word)), mic);
}

/* call.c */
extern const struct rpc_auth_ops rpcsec_auth_ops;

/* accept.c: the handler for both messages that create a context. */
enum rpc_verdict rpcsec_create(struct rpc_req *req);
