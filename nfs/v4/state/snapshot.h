/* NFSv4's clients and all that they hold, in a snapshot. */
#pragma once

#include "nfs/state/lock/snapshot.h"
#include "nfs/v4/state/client.h"

/* It refers to nodes and connections. */
extern const struct snapshot_section nfs4_section;

/* It refers to those clients. */
extern const struct snapshot_section nfs4_delegations_section;

/* The parts of the first section. The last four need the client's mutex. */

void nfs4_put_principal(struct xdr_out *out, const struct nfs4_principal *principal);
struct nfs4_principal nfs4_get_principal(struct xdr_in *in);

void nfs4_sessions_save(struct snapshot_out *out, const struct nfs4_client *client);
int nfs4_sessions_restore(struct snapshot_in *in, struct nfs4_client *client);

/* Owners, opens, lock states and copies. Saving gives -EBUSY while a copy is running. */
int nfs4_states_save(struct snapshot_out *out, const struct nfs4_client *client);
int nfs4_states_restore(struct snapshot_in *in, struct nfs4_client *client);
