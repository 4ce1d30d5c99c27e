/* The user that a call names, as the scheduler needs it before the call is decoded. */
#pragma once

#include "rpc/util/base.h"

/*
 * A number that is the same for all calls of one AUTH_SYS uid, or of one RPCSEC_GSS context.
 * Nothing is verified, so it may only divide a host's own share.
 */
uint64_t rpc_claimed_user(struct slice call);
