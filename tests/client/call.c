/* Encoding and decoding messages, with libtirpc. call->out.len is the encoder's true position. */
#include <stdlib.h>

#include "tests/client/kerberos.h"
#include "tests/client/transport.h"

enum {
	HEADER_MAX = 2 * MAX_AUTH_BYTES + 64,
	SMALL_REPLY = 900, /* fits any inline threshold */
};

struct call *call_new(struct client *client)
{
	struct call *call = must_allocate(sizeof(*call));

	call->client = client;
	call_move(call, &client->idle);
	return call;
}

static void forget(struct call *call)
{
	if (call->client->ops->forget)
		call->client->ops->forget(call);
}

void call_free(struct call *call)
{
	forget(call);
	call_move(call, NULL);
	free(call->out.data);
	free(call->in.data);
	free(call->gss.sealed.data);
	free(call);
}

struct call *call_scratch(struct client *client)
{
	return client->scratch;
}

/* Returns an encoder at the end of the message, with room for @room bytes. */
static XDR *encoder(struct call *call, size_t room)
{
	if (unlikely(!call->encoder.x_ops || room > call->out.capacity - call->out.len)) {
		buffer_reserve(&call->out, room);
		xdrmem_create(&call->encoder, (char *)call->out.data, call->out.capacity,
			      XDR_ENCODE);
	}
	xdr_setpos(&call->encoder, call->out.len);
	return &call->encoder;
}

static void encoded(struct call *call, bool_t ok)
{
	expect(ok, "cannot encode the call");
	call->out.len = xdr_getpos(&call->encoder);
}

static void reset(struct call *call)
{
	forget(call);
	call_move(call, &call->client->idle);
	call->out.len = call->payload_at = call->payload_len = call->result_max = 0;
	call->reply_max = SMALL_REPLY;
	call->gss.context = NULL;
}

static struct opaque_auth encode_cred(struct cred *cred, char body[MAX_AUTH_BYTES])
{
	struct opaque_auth auth = { cred->flavor, (char *)cred->body.data, cred->body.len };
	struct authunix_parms parms = {
		.aup_machname = "wire",
		.aup_uid = cred->uid,
		.aup_gid = cred->gid,
		.aup_len = cred->ngroups,
		.aup_gids = cred->groups,
	};
	XDR xdr;

	if (cred->flavor != AUTH_SYS || cred->body.data)
		return auth;
	xdrmem_create(&xdr, body, MAX_AUTH_BYTES, XDR_ENCODE);
	expect(xdr_authunix_parms(&xdr, &parms), "cannot encode the credential");
	return (struct opaque_auth){ AUTH_SYS, body, xdr_getpos(&xdr) };
}

struct call *call_start(struct call *call, uint32_t program, uint32_t version, uint32_t procedure)
{
	_Alignas(uint32_t) char body[MAX_AUTH_BYTES];
	struct rpc_msg header = {
		.rm_xid = call->client->next_xid++,
		.rm_direction = CALL,
		.rm_call = { RPC_MSG_VERSION, program, version, procedure,
			     encode_cred(&call->client->cred, body), _null_auth },
	};

	reset(call);
	call->xid = header.rm_xid;
	call->program = program;
	call->version = version;
	call->procedure = procedure;
	encoded(call, xdr_callmsg(encoder(call, HEADER_MAX), &header));
	call->gss = (struct kerberos_call){ .context = call->client->cred.kerberos,
					    .flavor = call->client->cred.flavor,
					    .args_at = call->out.len,
					    .sealed = call->gss.sealed };
	return call;
}

struct call *call_from_bytes(struct call *call, const void *data, size_t len)
{
	uint32_t xid = 0;

	reset(call);
	encoder(call, len);
	buffer_append(&call->out, data, len);
	memcpy(&xid, call->out.data, MIN(len, sizeof(xid)));
	call->xid = ntohl(xid);
	return call;
}

static bool_t no_results(XDR *xdr, ...)
{
	return TRUE;
}

void call_accept(struct call *callback)
{
	struct rpc_msg header = { .rm_xid = callback->xid, .rm_direction = REPLY };

	header.acpted_rply.ar_results.proc = no_results;
	reset(callback);
	encoded(callback, xdr_replymsg(encoder(callback, HEADER_MAX), &header));
}

void call_decode_header(struct call *call)
{
	char cred[MAX_AUTH_BYTES], verifier[MAX_AUTH_BYTES];
	struct rpc_msg header = { 0 };

	xdrmem_create(&call->decoder, (char *)call->in.data, call->in.len, XDR_DECODE);
	if (call->is_callback) {
		header.rm_call.cb_cred.oa_base = cred;
		header.rm_call.cb_verf.oa_base = verifier;
		expect(xdr_callmsg(&call->decoder, &header), "ill-formed callback header");
		call->xid = header.rm_xid;
		call->program = header.rm_call.cb_prog;
		call->version = header.rm_call.cb_vers;
		call->procedure = header.rm_call.cb_proc;
		return;
	}
	header.acpted_rply.ar_verf.oa_base = verifier;
	header.acpted_rply.ar_results.proc = no_results;
	expect(xdr_replymsg(&call->decoder, &header), "ill-formed reply header");
	_seterr_reply(&header, &call->error);
	if (call->gss.context && header.rm_reply.rp_stat == MSG_ACCEPTED)
		kerberos_open_reply(call, &header.acpted_rply.ar_verf);
	if (call->error.re_status != RPC_SUCCESS)
		get_end(call);
}

void put_u32(struct call *call, uint32_t value)
{
	encoded(call, xdr_u_int32_t(encoder(call, sizeof(value)), &value));
}

void put_u64(struct call *call, uint64_t value)
{
	encoded(call, xdr_u_int64_t(encoder(call, sizeof(value)), &value));
}

void put_fixed(struct call *call, const void *data, size_t len)
{
	encoded(call, xdr_opaque(encoder(call, RNDUP(len)), (char *)data, len));
}

void put_opaque(struct call *call, const void *data, size_t len)
{
	put_u32(call, len);
	put_fixed(call, data, len);
}

void put_string(struct call *call, const char *string)
{
	put_opaque(call, string, strlen(string));
}

uint8_t *put_payload(struct call *call, size_t len)
{
	uint8_t *place;

	put_u32(call, len);
	encoder(call, RNDUP(len));
	call->payload_at = call->out.len;
	call->payload_len = len;
	call->out.len += RNDUP(len);
	place = call->out.data + call->payload_at;
	memset(place + len, 0, RNDUP(len) - len);
	return place;
}

void patch_u32(struct call *call, size_t at, uint32_t value)
{
	expect(at + sizeof(value) <= call->out.len, "no word at offset %zu", at);
	value = htonl(value);
	memcpy(call->out.data + at, &value, sizeof(value));
}

static void decoded(const struct call *call, bool ok)
{
	expect(ok, "the reply to procedure %u ends early, at %zu bytes", call->procedure,
	       call->in.len);
}

uint32_t get_u32(struct call *call)
{
	uint32_t value;

	decoded(call, xdr_u_int32_t(&call->decoder, &value));
	return value;
}

uint64_t get_u64(struct call *call)
{
	uint64_t value;

	decoded(call, xdr_u_int64_t(&call->decoder, &value));
	return value;
}

bool get_bool(struct call *call)
{
	uint32_t value = get_u32(call);

	expect(value <= 1, "%#x is not a boolean", value);
	return value;
}

struct slice get_fixed(struct call *call, size_t len)
{
	const uint8_t *data;

	decoded(call, RNDUP(len) <= get_left(call));
	data = (const uint8_t *)xdr_inline(&call->decoder, RNDUP(len));
	/* Anything else would be a leak of the server's memory. */
	for (size_t i = len; i < RNDUP(len); i++)
		expect(data[i] == 0, "a pad byte is not zero");
	return slice_make(data, len);
}

void get_copy(struct call *call, void *to, size_t len)
{
	memcpy(to, get_fixed(call, len).data, len);
}

struct slice get_opaque(struct call *call)
{
	return get_fixed(call, get_u32(call));
}

void get_string(struct call *call, char *to, size_t size)
{
	size_t len = get_u32(call);

	expect(len < size, "a string of %zu bytes is too long", len);
	get_copy(call, to, len);
	to[len] = '\0';
}

struct slice get_payload(struct call *call)
{
	const struct transport_ops *ops = call->client->ops;
	size_t len = get_u32(call);
	const uint8_t *data = ops->placed ? ops->placed(call, len) : NULL;

	return data ? slice_make(data, len) : get_fixed(call, len);
}

size_t get_left(struct call *call)
{
	return call->in.len - xdr_getpos(&call->decoder);
}

void get_end(struct call *call)
{
	expect(get_left(call) == 0, "%zu bytes too many in the reply to procedure %u",
	       get_left(call), call->procedure);
}
