/* The part of OPEN's arguments and results that concerns delegations. */
#pragma once

#include "nfs/v4/state/delegation.h"

/* Whether the open_delegation_type4 of a reclaim names a delegation. */
bool nfs4_is_delegation_type(uint32_t type);

void nfs4_put_delegation(struct xdr_out *out, const struct nfs4_offer *offer,
			 const struct nfs4_stateid *stateid);

/* @want is within NFS4_WANT_MASK, and @err is what nfs4_delegate() gave. */
void nfs4_put_no_delegation(struct xdr_out *out, uint32_t want, int err);
