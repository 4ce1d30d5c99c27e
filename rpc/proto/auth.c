/* The table of flavors, with AUTH_NONE and AUTH_SYS: RFC 5531, section 10 and appendix A. */
#include "rpc/proto/auth.h"

enum {
	MAX_MACHINE_NAME = 255,
	FLAVORS = RPC_AUTH_GSS + 1,
};

bool auth_sys_decode(struct xdr_in *in, struct rpc_cred *cred)
{
	cred->flavor = RPC_AUTH_SYS;
	cred->principal = NULL;
	xdr_get_u32(in); /* the stamp */
	cred->machine = xdr_get_opaque(in, MAX_MACHINE_NAME);
	cred->uid = xdr_get_u32(in);
	cred->gid = xdr_get_u32(in);
	cred->ngroups = xdr_get_bounded(in, RPC_SYS_GROUPS);
	for (uint32_t i = 0; i < cred->ngroups; i++)
		cred->groups[i] = xdr_get_u32(in);
	return !in->bad;
}

static enum rpc_auth_stat check_null_verifier(struct xdr_in *in)
{
	uint32_t flavor = xdr_get_u32(in);

	xdr_get_opaque(in, RPC_MAX_AUTH_BODY);
	return in->bad || flavor != RPC_AUTH_NONE ? RPC_AUTH_BADVERF : RPC_AUTH_OK;
}

void rpc_put_null_verifier(struct rpc_req *req)
{
	xdr_put_u32(&req->reply, RPC_AUTH_NONE);
	xdr_put_u32(&req->reply, 0);
}

static enum rpc_auth_stat authenticate_none(struct rpc_req *req, struct xdr_in *body)
{
	req->cred = (struct rpc_cred){ .flavor = RPC_AUTH_NONE, .uid = -1U, .gid = -1U };
	return check_null_verifier(&req->args);
}

static enum rpc_auth_stat authenticate_sys(struct rpc_req *req, struct xdr_in *body)
{
	if (!auth_sys_decode(body, &req->cred))
		return RPC_AUTH_BADCRED;
	return check_null_verifier(&req->args);
}

static const struct rpc_auth_ops auth_none = { RPC_AUTH_NONE, .authenticate = authenticate_none };
static const struct rpc_auth_ops auth_sys = { RPC_AUTH_SYS, .authenticate = authenticate_sys };

static const struct rpc_auth_ops *_Atomic flavors[FLAVORS] = {
	[RPC_AUTH_NONE] = &auth_none,
	[RPC_AUTH_SYS] = &auth_sys,
};

void rpc_auth_add(const struct rpc_auth_ops *ops)
{
	assert((size_t)ops->flavor < FLAVORS);
	flavors[ops->flavor] = ops;
}

bool rpc_is_tls_probe(struct slice call)
{
	struct xdr_in in = xdr_in_make(call);
	uint32_t type, rpc_version, procedure, flavor, body_len;

	if (call.len != RPC_TLS_PROBE_SIZE)
		return false;
	xdr_get_u32(&in); /* the xid */
	type = xdr_get_u32(&in);
	rpc_version = xdr_get_u32(&in);
	xdr_get_u64(&in); /* any program and version */
	procedure = xdr_get_u32(&in);
	flavor = xdr_get_u32(&in);
	body_len = xdr_get_u32(&in);
	return type == RPC_MSG_CALL && rpc_version == RPC_PROTOCOL_VERSION && procedure == 0 &&
	       flavor == RPC_AUTH_TLS && body_len == 0 && check_null_verifier(&in) == RPC_AUTH_OK;
}

void rpc_put_starttls(struct xdr_out *out, struct slice probe)
{
	xdr_put_u32(out, load_be32(probe.data));
	xdr_put_u32(out, RPC_MSG_REPLY);
	xdr_put_u32(out, RPC_MSG_ACCEPTED);
	xdr_put_u32(out, RPC_AUTH_NONE);
	xdr_put_string(out, RPC_STARTTLS);
	xdr_put_u32(out, RPC_ACCEPT_SUCCESS);
}

enum rpc_auth_stat rpc_authenticate(struct rpc_req *req)
{
	struct xdr_in *in = &req->args;
	uint32_t flavor = xdr_get_u32(in);
	struct xdr_in body = xdr_in_make(xdr_get_opaque(in, RPC_MAX_AUTH_BODY));

	req->auth = !in->bad && flavor < FLAVORS ? flavors[flavor] : NULL;
	return req->auth ? req->auth->authenticate(req, &body) : RPC_AUTH_BADCRED;
}
