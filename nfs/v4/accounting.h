/*
 * What the operations of a COMPOUND count as, for the rate limits and for the administrator.
 *
 * A client wraps each piece of work in operations that set up its file and fetch attributes. Only
 * the work itself counts, so that a job costs about the same as in NFSv3.
 */
#pragma once

#include "nfs/v4/compound.h"

/* Before each run of an operation, which a limit may hold: returns 0, -EPARKED or -EAGAIN. */
int nfs4_account(struct compound *c, const struct nfs4_op *op);
