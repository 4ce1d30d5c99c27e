#include "tests/client/kerberos.h"

#include <gssapi/gssapi_ext.h>
#include <gssapi/gssapi_krb5.h>
#include <stdlib.h>

#include "tests/client/local.h"
#include "tests/client/nfs3.h"
#include "tests/client/transport.h"

enum {
	CALL_HEAD = 6 * BYTES_PER_XDR_UNIT,   /* up to the credential */
	VERIFIER_AT = 5 * BYTES_PER_XDR_UNIT, /* its body, in a reply */
	WRAPPING = 256,
};

static struct text client_keytab;

static void check(OM_uint32 major, const OM_uint32 *minor, const char *what)
{
	gss_buffer_desc message = GSS_C_EMPTY_BUFFER;
	OM_uint32 ignored, more = 0;

	if (!GSS_ERROR(major))
		return;
	gss_display_status(&ignored, *minor, GSS_C_MECH_CODE, GSS_C_NO_OID, &more, &message);
	give_up("cannot %s: status %#x: %s", what, major, (const char *)message.value ?: "");
}

static gss_buffer_desc gss_bytes(const void *data, size_t len)
{
	return (gss_buffer_desc){ len, (void *)data };
}

static gss_name_t name_of(const char *principal)
{
	gss_buffer_desc bytes = gss_bytes(principal, strlen(principal));
	gss_name_t name;
	OM_uint32 minor;

	check(gss_import_name(&minor, &bytes, GSS_KRB5_NT_PRINCIPAL_NAME, &name), &minor,
	      "parse a name");
	return name;
}

static void append_word(struct buffer *out, uint32_t word)
{
	word = htonl(word);
	buffer_append(out, &word, sizeof(word));
}

static void mit_sign(struct kerberos *context, struct slice bytes, struct buffer *out)
{
	gss_buffer_desc message = gss_bytes(bytes.data, bytes.len), checksum;
	OM_uint32 minor;

	check(gss_get_mic(&minor, context->gss, 0, &message, &checksum), &minor, "sign");
	buffer_append(out, checksum.value, checksum.length);
	gss_release_buffer(&minor, &checksum);
}

static void mit_verify(struct kerberos *context, struct slice bytes, struct slice checksum)
{
	gss_buffer_desc message = gss_bytes(bytes.data, bytes.len);
	gss_buffer_desc token = gss_bytes(checksum.data, checksum.len);
	OM_uint32 minor;

	check(gss_verify_mic(&minor, context->gss, &message, &token, NULL), &minor,
	      "verify the reply");
}

static void mit_wrap(struct kerberos *context, uint32_t number, struct slice rest,
		     struct buffer *out)
{
	gss_buffer_desc message, token;
	size_t start = out->len;
	OM_uint32 minor;

	append_word(out, number);
	buffer_append(out, rest.data, rest.len);
	message = gss_bytes(out->data + start, out->len - start);
	check(gss_wrap(&minor, context->gss, true, 0, &message, NULL, &token), &minor, "encrypt");
	out->len = start;
	buffer_append(out, token.value, token.length);
	gss_release_buffer(&minor, &token);
}

static struct slice mit_unwrap(struct kerberos *context, struct slice token)
{
	gss_buffer_desc input = gss_bytes(token.data, token.len), plain;
	OM_uint32 minor;
	int encrypted;

	check(gss_unwrap(&minor, context->gss, &input, &plain, &encrypted, NULL), &minor,
	      "decrypt the reply");
	expect(encrypted, "the reply was not encrypted");
	token.len = plain.length;
	memcpy(input.value, plain.value, plain.length);
	gss_release_buffer(&minor, &plain);
	return token;
}

static const struct kerberos_tokens mit_tokens = { mit_sign, mit_verify, mit_wrap, mit_unwrap };

void kerberos_start_kdc(const char *top, const char *dir, const char *principals)
{
	local_run((const char *[]){ "sh", "-c", "exec \"$0\" \"$1\" $2",
				    text("%s/tests/lab/kdc", top).s, dir, principals, NULL });
	must(setenv("KRB5_CONFIG", text("%s/krb5.conf", dir).s, 1));
	client_keytab = text("%s/clients.keytab", dir);
}

void kerberos_administer(const char *command)
{
	local_run((const char *[]){ "sh", "-c", "KRB5_KDC_PROFILE=$KRB5_CONFIG kadmin.local $0",
				    command, NULL });
}

static void initiate(struct kerberos *context, struct slice from_server)
{
	gss_buffer_desc input = gss_bytes(from_server.data, from_server.len), output;
	OM_uint32 minor;

	check(gss_init_sec_context(&minor, context->cred, &context->gss, context->service,
				   gss_mech_krb5, GSS_C_MUTUAL_FLAG, 0, NULL, &input, NULL, &output,
				   NULL, NULL),
	      &minor, "initiate a context");
	if (output.length)
		buffer_append(&context->token, output.value, output.length);
	gss_release_buffer(&minor, &output);
}

struct kerberos *kerberos_new(const char *principal, const char *service, int32_t enctype)
{
	static unsigned int caches;
	struct text cache = text("MEMORY:%u", caches++);
	gss_key_value_element_desc options[] = { { "client_keytab", client_keytab.s },
						 { "ccache", cache.s } };
	gss_key_value_set_desc store = { ARRAY_SIZE(options), options };
	struct kerberos *context = must_allocate(sizeof(*context));
	gss_name_t name = name_of(principal);
	OM_uint32 minor;

	check(gss_acquire_cred_from(&minor, name, 0, gss_mech_set_krb5, GSS_C_INITIATE, &store,
				    &context->cred, NULL, NULL),
	      &minor, "get a ticket");
	gss_release_name(&minor, &name);
	if (enctype)
		check(gss_krb5_set_allowable_enctypes(&minor, context->cred, 1, &enctype), &minor,
		      "choose an encryption type");
	context->service = name_of(service);
	context->tokens = &mit_tokens;
	initiate(context, slice_make(NULL, 0));
	return context;
}

void kerberos_free(struct kerberos *context)
{
	OM_uint32 minor;

	gss_delete_sec_context(&minor, &context->gss, GSS_C_NO_BUFFER);
	gss_release_cred(&minor, &context->cred);
	gss_release_name(&minor, &context->service);
	free(context->token.data);
	free(context->handle.data);
	free(context->keys);
	free(context);
}

/* An opaque item is whatever is appended between these two. */
static size_t open_item(struct buffer *out)
{
	append_word(out, 0);
	return out->len;
}

static void close_item(struct buffer *out, size_t start)
{
	size_t len = out->len - start;
	uint32_t word = htonl(len);

	memcpy(out->data + start - sizeof(word), &word, sizeof(word));
	buffer_append(out, "\0\0\0", RNDUP(len) - len);
}

static void append_checksum(struct buffer *out, struct kerberos *context, size_t from, size_t to)
{
	size_t start = open_item(out);

	context->tokens->sign(context, slice_make(out->data + from, to - from), out);
	close_item(out, start);
}

static void verify_number(struct kerberos *context, uint32_t number, struct slice checksum)
{
	number = htonl(number);
	context->tokens->verify(context, slice_make(&number, sizeof(number)), checksum);
}

struct call *kerberos_put_creation(struct call *call, uint32_t version, enum kerberos_proc proc,
				   struct slice token)
{
	const uint32_t body[] = { htonl(version), htonl(proc), 0, htonl(1), 0 };
	struct client *client = call->client;
	struct cred cred = client->cred;

	client->cred =
		(struct cred){ .flavor = RPCSEC_GSS, .body = slice_make(body, sizeof(body)) };
	put_opaque(call_start(call, PROGRAM_NFS, 3, 0), token.data, token.len);
	client->cred = cred;
	return call;
}

uint32_t kerberos_establish(struct kerberos *context, struct client *client)
{
	struct call *call = call_run(
		kerberos_put_creation(call_scratch(client), 1, KERBEROS_INIT,
				      slice_make(context->token.data, context->token.len)));
	struct slice handle = get_opaque(call), token;
	uint32_t major = get_u32(call), checksum_len;

	get_u32(call);
	context->window = get_u32(call);
	token = get_opaque(call);
	get_end(call);
	if (major != GSS_S_COMPLETE) {
		expect(!handle.len && !token.len, "a failed creation has a handle or a token");
		return major;
	}
	buffer_append(&context->handle, handle.data, handle.len);
	initiate(context, token);
	memcpy(&checksum_len, call->in.data + VERIFIER_AT - sizeof(checksum_len),
	       sizeof(checksum_len));
	verify_number(context, context->window,
		      slice_make(call->in.data + VERIFIER_AT, ntohl(checksum_len)));
	return major;
}

static void append_arguments(struct buffer *out, const struct kerberos_call *gss, struct slice args)
{
	size_t start;

	if (gss->flavor == KRB5) {
		buffer_append(out, args.data, args.len);
		return;
	}
	start = open_item(out);
	if (gss->flavor == KRB5P) {
		gss->context->tokens->wrap(gss->context, gss->sequence, args, out);
		close_item(out, start);
		return;
	}
	append_word(out, gss->sequence);
	buffer_append(out, args.data, args.len);
	close_item(out, start);
	append_checksum(out, gss->context, start, out->len);
}

void kerberos_seal(struct call *call)
{
	struct kerberos_call *gss = &call->gss;
	struct kerberos *context = gss->context;
	struct buffer *out = &gss->sealed;
	size_t handle_at;

	gss->sequence = context->next_sequence++;
	out->len = 0;
	buffer_append(out, call->out.data, CALL_HEAD);
	append_word(out, RPCSEC_GSS);
	append_word(out, 5 * sizeof(uint32_t) + RNDUP(context->handle.len));
	append_word(out, 1);
	append_word(out, gss->proc);
	append_word(out, gss->sequence);
	append_word(out, gss->flavor - KRB5 + 1);
	handle_at = open_item(out);
	buffer_append(out, context->handle.data, context->handle.len);
	close_item(out, handle_at);
	append_word(out, RPCSEC_GSS);
	append_checksum(out, context, 0, out->len - BYTES_PER_XDR_UNIT);
	append_arguments(out, gss,
			 slice_make(call->out.data + gss->args_at, call->out.len - gss->args_at));
}

/* The transports copy what they send. Wrapped data is not eligible for chunks: RFC 8166, 8.2.2.3.
 */
void kerberos_send(struct call *call)
{
	struct buffer plain = call->out;
	size_t payload_at = call->payload_at;

	kerberos_seal(call);
	call->out = call->gss.sealed;
	call->payload_at += call->out.len - plain.len;
	call->reply_max += WRAPPING;
	if (call->gss.flavor != KRB5) {
		call->reply_max += call->result_max;
		call->result_max = call->payload_len = 0;
	}
	call->client->ops->send(call);
	call->out = plain;
	call->payload_at = payload_at;
}

void kerberos_open_reply(struct call *call, const struct opaque_auth *verifier)
{
	const struct kerberos_call *gss = &call->gss;
	struct slice body;
	size_t start;

	expect(verifier->oa_flavor == RPCSEC_GSS, "the reply is not signed");
	verify_number(gss->context, gss->sequence,
		      slice_make(verifier->oa_base, verifier->oa_length));
	if (gss->flavor == KRB5 || call->error.re_status != RPC_SUCCESS)
		return;
	body = get_opaque(call);
	if (gss->flavor == KRB5I)
		gss->context->tokens->verify(gss->context, body, get_opaque(call));
	else
		body = gss->context->tokens->unwrap(gss->context, body);
	get_end(call);
	start = body.data - call->in.data;
	call->in.len = start + body.len;
	xdr_setpos(&call->decoder, start);
	expect(get_u32(call) == gss->sequence, "the results have another call's sequence number");
}
