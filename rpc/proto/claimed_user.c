/* Reads a call's uid, or its RPCSEC_GSS handle, and skips all the rest. */
#include "rpc/proto/claimed_user.h"

#include "rpc/proto/wire.h"
#include "rpc/util/table.h"

#define NO_USER UINT64_MAX

enum {
	VERSIONS_AND_PROCEDURE = 4 * XDR_UNIT, /* from the message type to the credential */
	GSS_BEFORE_HANDLE = 4 * XDR_UNIT,      /* RFC 2203, section 5 */
};

uint64_t rpc_claimed_user(struct slice call)
{
	struct xdr_in in = xdr_in_make(call);
	uint32_t flavor;

	xdr_get_u32(&in); /* xid */
	if (xdr_get_u32(&in) != RPC_MSG_CALL)
		return NO_USER;
	xdr_get_fixed(&in, VERSIONS_AND_PROCEDURE);
	flavor = xdr_get_u32(&in);
	xdr_get_u32(&in); /* the credential's length */
	if (flavor == RPC_AUTH_SYS) {
		xdr_get_u32(&in);			/* stamp */
		xdr_get_opaque(&in, RPC_MAX_AUTH_BODY); /* machine name */
		return xdr_get_u32(&in);
	}
	if (flavor != RPC_AUTH_GSS)
		return NO_USER;
	xdr_get_fixed(&in, GSS_BEFORE_HANDLE);
	return table_hash(xdr_get_opaque(&in, RPC_MAX_AUTH_BODY));
}
