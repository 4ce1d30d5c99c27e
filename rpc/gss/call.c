/*
 * Calls under a context, and their replies: RFC 2203, 5.3 and 5.4.
 *
 * A reply is laid out with gaps, which are filled when it is sealed:
 *
 *   krb5    header [verifier] SUCCESS results
 *   krb5i   header [verifier] SUCCESS [length] number results [length checksum]
 *   krb5p   header [verifier] SUCCESS [length token prefix] number results [token suffix]
 *
 * The last gap is req->reply_tail, which lies beyond the capacity that handlers see.
 */
#include "rpc/gss/private.h"
#include "rpc/util/log.h"

#define MAX_SEQUENCE UINT32_C(0x80000000)

enum {
	VERIFIER_OFFSET = RPC_REPLY_HEAD + 2 * XDR_UNIT, /* of its body */
};

static void log_refusal(const struct rpc_req *req, const char *reason)
{
	log_limited(LOG_NOTICE, "refused a call from %s as %s: %s",
		    addr_endpoint(&req->peer->addr).text, req->gss.context->name, reason);
}

static enum rpc_auth_stat check_sequence(struct rpc_req *req)
{
	struct rpcsec_context *context = req->gss.context;
	enum rpcsec_novelty novelty;

	mutex_lock(&context->window_mutex);
	novelty = rpcsec_window_admit(&context->window, req->gss.sequence);
	mutex_unlock(&context->window_mutex);
	if (novelty == RPCSEC_NEW)
		return RPC_AUTH_OK;

	/* A late call may be an honest one, which NFSv4 resends only on a new connection. */
	req->hang_up = novelty == RPCSEC_TOO_OLD;
	log_refusal(req, req->hang_up ? "it is older than the sequence window" : "it is a replay");
	return RPC_AUTH_DISCARD;
}

static enum rpc_auth_stat check_header(struct rpc_req *req, struct slice header,
				       struct slice checksum)
{
	struct rpcsec_context *context = req->gss.context;

	if (!token_verify(&context->keys, header, checksum)) {
		log_refusal(req, "its header fails the checksum");
		return RPC_AUTH_GSS_CREDPROBLEM;
	}
	if (clock_ms() >= context->expires_at) {
		rpcsec_context_remove(context);
		return RPC_AUTH_GSS_CTXPROBLEM;
	}
	return req->gss.sequence < MAX_SEQUENCE ? check_sequence(req) : RPC_AUTH_GSS_CTXPROBLEM;
}

static enum rpc_auth_stat authenticate(struct rpc_req *req, struct xdr_in *body)
{
	struct slice header = slice_make(req->call.data, req->call.len - xdr_left(&req->args));
	uint32_t verifier_flavor = xdr_get_u32(&req->args), version = xdr_get_u32(body);
	struct slice verifier = xdr_get_opaque(&req->args, RPC_MAX_AUTH_BODY), handle;
	struct rpc_gss_call *gss = &req->gss;
	bool creates;

	gss->proc = xdr_get_bounded(body, RPCSEC_DESTROY);
	gss->sequence = xdr_get_u32(body);
	gss->service = xdr_get_u32(body);
	handle = xdr_get_opaque(body, RPC_MAX_AUTH_BODY);
	creates = gss->proc == RPCSEC_INIT || gss->proc == RPCSEC_CONTINUE_INIT;
	if (body->bad || (gss->proc != RPCSEC_DATA && req->procedure != 0))
		return RPC_AUTH_BADCRED;
	if (version != RPCSEC_VERSION)
		return creates ? RPC_AUTH_REJECTEDCRED : RPC_AUTH_BADCRED;
	if (req->args.bad || verifier_flavor != (creates ? RPC_AUTH_NONE : RPC_AUTH_GSS))
		return RPC_AUTH_BADVERF;

	req->cred = (struct rpc_cred){ .flavor = RPC_AUTH_GSS, .uid = -1U, .gid = -1U };
	if (creates)
		return RPC_AUTH_OK;
	if (gss->service < RPCSEC_NONE || gss->service > RPCSEC_PRIVACY)
		return RPC_AUTH_BADCRED;
	gss->context = rpcsec_context_find(handle);
	if (!gss->context)
		return RPC_AUTH_GSS_CREDPROBLEM;
	req->cred.flavor = RPC_AUTH_KRB5 + (gss->service - RPCSEC_NONE);
	req->cred.principal = &gss->context->principal;
	return check_header(req, header, verifier);
}

static void put_verifier(struct rpc_req *req)
{
	size_t size;

	if (!req->gss.context) {
		rpc_put_null_verifier(req);
		return;
	}
	size = token_suffix_size(&req->gss.context->keys);
	xdr_put_u32(&req->reply, RPC_AUTH_GSS);
	xdr_put_u32(&req->reply, (uint32_t)size);
	xdr_claim(&req->reply, size);
}

/* The call's bytes are the request's own, so they may be decrypted where they lie. */
static bool unwrap_arguments(struct rpc_req *req)
{
	const struct token_keys *keys = &req->gss.context->keys;
	struct xdr_in *in = &req->args;
	struct slice body = xdr_get_opaque(in, RPC_MAX_MESSAGE);

	if (req->gss.service == RPCSEC_PRIVACY
		    ? !token_unwrap(keys, (uint8_t *)body.data, body.len, &body)
		    : !token_verify(keys, body, xdr_get_opaque(in, TOKEN_MAX_MIC)))
		return false;
	*in = xdr_in_make(body);
	return xdr_get_u32(in) == req->gss.sequence && !in->bad;
}

/* The bytes between the length of the wrapped results and their sequence number. */
static size_t prefix_size(const struct rpc_gss_call *gss)
{
	return gss->service == RPCSEC_PRIVACY ? TOKEN_WRAP_PREFIX : 0;
}

/* Wrapped results must be whole and in the buffer: RFC 8166, 8.2.2.3. */
static void leave_gaps(struct rpc_req *req)
{
	size_t suffix = token_suffix_size(&req->gss.context->keys);

	xdr_claim(&req->reply, XDR_UNIT + prefix_size(&req->gss));
	xdr_put_u32(&req->reply, req->gss.sequence);
	req->reply_tail = req->gss.service == RPCSEC_PRIVACY ? suffix : XDR_UNIT + suffix;
	req->reply.capacity -= req->reply_tail;
	req->ddp_count = 0;
}

static enum rpc_verdict destroy_context(struct rpc_req *req)
{
	rpcsec_context_remove(req->gss.context);
	return RPC_REPLY;
}

static bool unwrap(struct rpc_req *req)
{
	static const struct rpc_proc create = { "gss_create", rpcsec_create, 0 };
	static const struct rpc_proc destroy = { "gss_destroy", destroy_context, 0 };

	if (req->gss.proc != RPCSEC_DATA)
		req->proc = req->gss.context ? &destroy : &create;
	if (!req->gss.context || req->gss.service == RPCSEC_NONE)
		return true;

	/* Clients differ on whether to wrap the void argument of a destruction. */
	if (req->gss.proc == RPCSEC_DATA && !unwrap_arguments(req)) {
		log_refusal(req, "its arguments fail the checksum");
		return false;
	}
	leave_gaps(req);
	return true;
}

static bool wrap_results(struct rpc_req *req)
{
	struct token_keys *keys = &req->gss.context->keys;
	struct xdr_out *out = &req->reply;
	uint8_t *message = out->base + req->results_offset - XDR_UNIT;
	uint8_t *token = message - prefix_size(&req->gss), *tail = out->base + out->len;
	size_t len = (size_t)(tail - message);

	out->capacity += req->reply_tail;
	out->len += req->reply_tail;
	if (req->gss.service == RPCSEC_PRIVACY) {
		store_be32(token - XDR_UNIT, (uint32_t)(out->base + out->len - token));
		return token_wrap(keys, token, len);
	}
	store_be32(token - XDR_UNIT, (uint32_t)len);
	return token_sign(keys, slice_make(message, len),
			  store_be32(tail, (uint32_t)token_suffix_size(keys)));
}

/* A reply that cannot be sealed is not sent: RFC 2203, 5.3.3.4. */
static void wrap(struct rpc_req *req)
{
	struct rpc_gss_call *gss = &req->gss;
	uint8_t *reply = req->reply.base;

	if (!gss->context)
		return;
	if (req->answered && load_be32(reply + RPC_REPLY_HEAD - XDR_UNIT) == RPC_MSG_ACCEPTED)
		req->answered =
			rpcsec_sign_number(gss->context, gss->sequence, reply + VERIFIER_OFFSET) &&
			(req->rejected || gss->service == RPCSEC_NONE || wrap_results(req));
	req->reply_tail = 0;
	rpcsec_context_put(gss->context);
	gss->context = NULL;
}

const struct rpc_auth_ops rpcsec_auth_ops = { RPC_AUTH_GSS, authenticate, put_verifier, unwrap,
					      wrap };
