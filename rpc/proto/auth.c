/* AUTH_NONE and AUTH_SYS: RFC 5531, section 10 and appendix A. */
#include "rpc/gss/gss.h"
#include "rpc/proto/wire.h"

enum {
	MAX_MACHINE_NAME = 255,
};

bool auth_sys_decode(struct xdr_in *in, struct rpc_cred *cred)
{
	cred->flavor = RPC_AUTH_SYS;
	cred->principal = NULL;
	xdr_get_u32(in); /* stamp */
	xdr_get_opaque(in, MAX_MACHINE_NAME);
	cred->uid = xdr_get_u32(in);
	cred->gid = xdr_get_u32(in);
	cred->ngroups = xdr_get_bounded(in, RPC_SYS_GROUPS);
	for (uint32_t i = 0; i < cred->ngroups; i++)
		cred->groups[i] = xdr_get_u32(in);
	return !in->bad;
}

uint32_t auth_decode(struct rpc_req *req)
{
	struct xdr_in *in = &req->args;
	struct rpc_cred *cred = &req->cred;
	uint32_t flavor = xdr_get_u32(in);
	struct xdr_in body = xdr_in_make(xdr_get_opaque(in, RPC_MAX_AUTH_BODY));

	if (in->bad)
		return RPC_AUTH_BADCRED;
	if (flavor == RPC_AUTH_GSS)
		return rpcsec_authenticate(req, &body);
	if (flavor == RPC_AUTH_NONE)
		*cred = (struct rpc_cred){ .flavor = RPC_AUTH_NONE, .uid = -1U, .gid = -1U };
	else if (flavor != RPC_AUTH_SYS || !auth_sys_decode(&body, cred))
		return RPC_AUTH_BADCRED;

	flavor = xdr_get_u32(in);
	xdr_get_opaque(in, RPC_MAX_AUTH_BODY);
	return in->bad || flavor != RPC_AUTH_NONE ? RPC_AUTH_BADVERF : RPC_AUTH_OK;
}
