/*
 * A file handle whose export does not allow the caller's security flavor: RFC 8881, 2.6.3.1.1.
 *
 * The operation that sets one fails with WRONGSEC, unless what follows may be the client's way to
 * the right flavor, or to another export. The handle's kind is then NFS4_FH_WRONGSEC. It has its
 * export and entry but no node, so no operation can reach the file. The exception is a machine that
 * releases its users' state under spo_must_allow, which holds whatever flavors the export allows.
 */
#pragma once

#include "nfs/v4/compound.h"

/* Whether the handle that is being set is for an operation under spo_must_allow. */
bool nfs4_machine_release_follows(const struct compound *c);

/* Whether the present operation, having met the wrong flavor, must succeed all the same. */
bool nfs4_wrongsec_can_wait(const struct compound *c);

/* For an operation whose current or saved handle is not set. NFS_OK if it may run all the same. */
nfs4_status_t nfs4_check_unset(const struct compound *c, const struct nfs4_op *op);

/*
 * Finds @name in the directory @wrongsec, or its parent if @name is NULL, provided that this
 * lies outside the export. Anything else, even a name that does not exist, is -EWRONGSEC with the
 * export's entry in @found.
 */
int nfs4_look_past_wrongsec(struct compound *c, const struct nfs4_fh *wrongsec, const char *name,
			    struct nfs4_fh *found);

/* Runs an operation that nfs4_check_unset() has let through with a wrongsec handle. */
nfs4_status_t nfs4_run_despite_wrongsec(struct compound *c, const struct nfs4_op *op);
