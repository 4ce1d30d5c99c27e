/*
 * The per-message tokens of the Kerberos mechanism (RFC 4121, 4.2), made and checked in place.
 * GSS-API establishes a context and then hands over its key, since its own checksums are several
 * times slower and let only one thread at a time use a context.
 *
 * Any threads may share one set of keys. Tokens may come in any order, and twice: RPCSEC_GSS has
 * its own sequence numbers (RFC 2203, 5.2.2).
 */
#pragma once

#include <gssapi/gssapi.h>

#include "rpc/gss/enctype.h"

enum {
	TOKEN_HEADER = 16,
	TOKEN_MAX_MIC = TOKEN_HEADER + ENCTYPE_MAX_MAC,
	TOKEN_WRAP_PREFIX = TOKEN_HEADER + ENCTYPE_BLOCK, /* before the message in a wrap token */
};

/* One end of a context. */
struct token_keys {
	struct enctype_keys ours, theirs;
	uint8_t flags; /* of the tokens that we make */
	_Atomic uint64_t next_number;
};

/*
 * Uses up the established context *@gss, which the caller deletes unless it has become
 * GSS_C_NO_CONTEXT. -ENOTSUP for an encryption type older than RFC 4121.
 */
int token_keys_init(struct token_keys *keys, gss_ctx_id_t *gss);
void token_keys_fini(struct token_keys *keys);

/* Of a MIC token, and of what follows the message in a wrap token. A multiple of four. */
size_t token_suffix_size(const struct token_keys *keys);

bool token_sign(struct token_keys *keys, struct slice message, uint8_t *mic);
bool token_verify(const struct token_keys *keys, struct slice message, struct slice mic);

/* Encrypts. @token has room for the prefix, @len bytes of message, and room for the suffix. */
bool token_wrap(struct token_keys *keys, uint8_t *token, size_t len);

/* Overwrites @token, and finds @message within it. Refuses a token that is not encrypted. */
bool token_unwrap(const struct token_keys *keys, uint8_t *token, size_t len, struct slice *message);
