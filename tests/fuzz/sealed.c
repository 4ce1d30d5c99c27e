/*
 * RPCSEC_GSS, under contexts from a real KDC. MIT's library seals each call and checks each reply,
 * and a call that has been altered since must get no results. These words set, for later calls:
 *
 *   service=N   1 to 3, or 0 to send them as they are    key=N     the context
 *   proc=N      the credential's procedure               wrapped=1 the arguments are sealed already
 *   rotate=N    the rotation of a wrap token
 *
 * and for the next one only:
 *
 *   skip=N      added to the sequence number             inner=N   added to the arguments' copy of
 * it flip=N      change the Nth bit from the end          chop=N    cut so many bytes off
 *
 * "ticket" adds a good token for creating a context to the message.
 */
#include <krb5.h>
#include <stdlib.h>
#include <unistd.h>

#include "nfs/fs/cred.h"
#include "rpc/proto/wire.h"
#include "tests/client/kerberos.h"
#include "tests/client/server.h"
#include "tests/fuzz/script.h"

#define SERVICE "nfs/localhost"

enum {
	SERVICE_INTEGRITY = 2,
	SERVICE_PRIVACY = 3,
	TOKEN_HEADER = 16, /* RFC 4121, 4.2.6.2 */
	ROTATION_AT = 6,
};

static struct key {
	const char *principal;
	int32_t enctype;
	struct kerberos *context;
	bool spent; /* a script may have destroyed it, or moved its window far on */
} keys[] = {
	{ "alice", ENCTYPE_AES256_CTS_HMAC_SHA1_96, NULL, false },
	{ "root", ENCTYPE_AES256_CTS_HMAC_SHA384_192, NULL, false },
	{ "host/alpha", ENCTYPE_CAMELLIA128_CTS_CMAC, NULL, false },
	{ "stranger", ENCTYPE_AES128_CTS_HMAC_SHA256_128, NULL, false },
};

static struct {
	uint32_t service, key, proc, wrapped, rotate;
	struct {
		uint32_t skip, inner, flip, chop;
	} once;
} how;

static struct kerberos *context_of(struct key *key)
{
	CRED_RAISED_SCOPE(); /* for a reserved port */
	struct client *client;

	if (key->context)
		return key->context;
	client = client_open(&(struct client_options){ .address = "127.0.0.1", .port = PORT_NFS });
	key->context = kerberos_new(key->principal, SERVICE, key->enctype);
	expect(kerberos_establish(key->context, client) == 0, "a good ticket was refused");
	client_close(client);
	return key->context;
}

static void put_checksum(struct buffer *out, struct kerberos *context, struct slice message)
{
	struct buffer checksum = { 0 };

	context->tokens->sign(context, message, &checksum);
	script_put_opaque(out, slice_make(checksum.data, checksum.len));
	free(checksum.data);
}

static void put_header(struct buffer *out, struct kerberos *context, struct slice start,
		       uint32_t sequence)
{
	const uint32_t words[] = {
		RPC_AUTH_GSS, 5 * XDR_UNIT + context->handle.len, 1, how.proc, sequence, how.service
	};

	buffer_append(out, start.data, start.len);
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		script_put_u32(out, words[i]);
	script_put_opaque(out, slice_make(context->handle.data, context->handle.len));
	script_put_u32(out, RPC_AUTH_GSS);
	put_checksum(out, context, slice_make(out->data, out->len - XDR_UNIT));
}

static void rotate_right(struct buffer *token, uint16_t count)
{
	size_t len = token->len - TOKEN_HEADER, moved = count % len;
	uint8_t *body;

	buffer_reserve(token, moved);
	body = token->data + TOKEN_HEADER;
	memmove(body + moved, body, len);
	memcpy(body, body + len, moved);
	token->data[ROTATION_AT] = count >> 8;
	token->data[ROTATION_AT + 1] = count & 0xff;
}

static void put_arguments(struct buffer *out, struct kerberos *context, struct slice args,
			  uint32_t sequence)
{
	struct buffer body = { 0 };

	if (how.wrapped || how.service < SERVICE_INTEGRITY) {
		buffer_append(out, args.data, args.len);
	} else if (how.service == SERVICE_PRIVACY) {
		context->tokens->wrap(context, sequence, args, &body);
		rotate_right(&body, how.rotate);
		script_put_opaque(out, slice_make(body.data, body.len));
	} else {
		script_put_u32(&body, sequence);
		buffer_append(&body, args.data, args.len);
		script_put_opaque(out, slice_make(body.data, body.len));
		put_checksum(out, context, slice_make(body.data, body.len));
	}
	free(body.data);
}

/* Returns whether a byte has changed that a checksum must cover. */
static bool tamper(struct buffer *out, size_t args_at)
{
	size_t bit = how.once.flip - 1, at = out->len - 1 - bit / 8 % out->len;
	size_t rotation_at = args_at + XDR_UNIT + ROTATION_AT;

	out->len -= MIN(how.once.chop, out->len);
	if (!how.once.flip)
		return how.once.chop;
	out->data[at] ^= 1 << bit % 8;
	return at != rotation_at && at != rotation_at + 1;
}

static void open_reply(struct script *script, struct kerberos *context, uint32_t sequence)
{
	struct slice verifier = script_take_reply(script, script->exchange.reply), body;
	struct xdr_in in = xdr_in_make(script->results);
	uint8_t word[XDR_UNIT];

	if (!script->results.len || how.once.flip)
		return;
	store_be32(word, sequence);
	context->tokens->verify(context, slice_make(word, sizeof(word)), verifier);
	if (how.service < SERVICE_INTEGRITY)
		return;
	body = xdr_get_opaque(&in, RPC_MAX_MESSAGE);
	if (how.service == SERVICE_PRIVACY)
		body = context->tokens->unwrap(context, body);
	else
		context->tokens->verify(context, body, xdr_get_opaque(&in, RPC_MAX_AUTH_BODY));
	expect(xdr_left(&in) == 0, "bytes follow the sealed results");
	in = xdr_in_make(body);
	expect(xdr_get_u32(&in) == sequence, "the results have another sequence number");
	script->results = xdr_rest(&in);
}

static void deliver_sealed(struct script *script)
{
	struct key *key = &keys[how.key % ARRAY_SIZE(keys)];
	struct kerberos *context = context_of(key);
	uint32_t sequence = (context->next_sequence += how.once.skip + 1) - 1;
	struct slice args =
		slice_make(script->out.data + script->args_at, script->out.len - script->args_at);
	bool guarded = how.service >= SERVICE_INTEGRITY && how.proc == KERBEROS_DATA &&
		       args.len % XDR_UNIT == 0;
	struct buffer out = { 0 };
	size_t args_at;

	key->spent |= how.once.skip || how.proc == KERBEROS_DESTROY;
	put_header(&out, context, slice_make(script->out.data, script->cred_at), sequence);
	args_at = out.len;
	put_arguments(&out, context, args, sequence + how.once.inner);
	guarded &= tamper(&out, args_at) || how.once.inner;
	script->exchange.call = slice_make(out.data, out.len);
	link_exchange(&script->exchange);
	free(out.data);
	open_reply(script, context, sequence);
	expect(!guarded || !script->results.len, "a call that was altered has run");
}

static void deliver(struct script *script)
{
	if (how.service && script->program)
		deliver_sealed(script);
	else
		script_exchange(script);
	memset(&how.once, 0, sizeof(how.once));
}

static bool take_word(struct script *script, struct slice word)
{
	static const struct {
		const char *name;
		uint32_t *value;
	} settings[] = {
		{ "service", &how.service },  { "key", &how.key },
		{ "proc", &how.proc },	      { "wrapped", &how.wrapped },
		{ "rotate", &how.rotate },    { "skip", &how.once.skip },
		{ "inner", &how.once.inner }, { "flip", &how.once.flip },
		{ "chop", &how.once.chop },
	};

	script->carry = deliver;
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
		if (script_setting(script, word, settings[i].name, settings[i].value))
			return true;
	}
	if (!script_is(word, "ticket"))
		return false;
	if (script->deliver) {
		const struct buffer *token = &context_of(&keys[0])->token;

		script_put_opaque(&script->out, slice_make(token->data, token->len));
	}
	return true;
}

void sealed_start(void)
{
	kerberos_start_kdc(".", "/run/realm", "alice root stranger host/alpha " SERVICE);
	kerberos_administer("setstr " SERVICE " session_enctypes aes,camellia");
	must(link("/run/realm/server.keytab", "/etc/krb5.keytab"));
	stage_start();
}

void sealed_run(struct slice input)
{
	for (struct key *key = keys; key < keys + ARRAY_SIZE(keys); key++) {
		if (key->spent && key->context) {
			kerberos_free(key->context);
			key->context = NULL;
		}
		key->spent = false;
	}
	memset(&how, 0, sizeof(how));
	script_run(input, take_word);
	stage_reset();
}
