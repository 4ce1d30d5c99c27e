/*
 * The load's Kerberos contexts. Their tokens come from the server's code, whichever server is being
 * timed: with MIT's, the load would be slower than rnfsd.
 */
#include "rpc/gss/token.h"
#include "tests/bench/bench.h"

static void sign(struct kerberos *context, struct slice message, struct buffer *out)
{
	uint8_t mic[TOKEN_MAX_MIC];

	expect(token_sign(context->keys, message, mic), "cannot sign");
	buffer_append(out, mic, token_suffix_size(context->keys));
}

static void verify(struct kerberos *context, struct slice message, struct slice checksum)
{
	expect(token_verify(context->keys, message, checksum), "a reply fails its checksum");
}

static void wrap(struct kerberos *context, uint32_t number, struct slice rest, struct buffer *out)
{
	size_t len = sizeof(number) + rest.len;
	size_t size = TOKEN_WRAP_PREFIX + len + token_suffix_size(context->keys);
	uint8_t *token = buffer_reserve(out, size);

	number = htonl(number);
	memcpy(mempcpy(token + TOKEN_WRAP_PREFIX, &number, sizeof(number)), rest.data, rest.len);
	expect(token_wrap(context->keys, token, len), "cannot encrypt");
	out->len += size;
}

static struct slice unwrap(struct kerberos *context, struct slice token)
{
	expect(token_unwrap(context->keys, (uint8_t *)token.data, token.len, &token),
	       "cannot decrypt a reply");
	return token;
}

struct kerberos *bench_kerberos(struct client *client)
{
	static const struct kerberos_tokens tokens = { sign, verify, wrap, unwrap };
	struct kerberos *context = kerberos_new(BENCH_PRINCIPAL, BENCH_SERVICE, 0);

	expect(kerberos_establish(context, client) == 0, "the ticket was refused");
	context->keys = must_allocate(sizeof(struct token_keys));
	expect(token_keys_init(context->keys, &context->gss) == 0, "cannot take the keys");
	context->tokens = &tokens;
	return context;
}
