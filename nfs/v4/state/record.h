/*
 * Which NFSv4 clients may have state to reclaim after a restart: RFC 8881, 8.4.3.
 *
 * A client is on record from before its first open until its state is gone, so a record that
 * survives a restart means that nothing has been granted in conflict with it. No call blocks.
 * Those that take a waiter return as records_put() does.
 */
#pragma once

#include "nfs/v4/state/client.h"

/* Joins the grace period if any client is on record. */
int nfs4_records_load(void);

/* These three take the registry's mutex. */

/* Whether the compound's client may now take new state, or with @reclaim, reclaim old. */
nfs4_status_t nfs4_check_grace(const struct compound *c, bool reclaim);

/* Puts the compound's client on record, unless grace has ended since its @reclaim was let in. */
nfs4_status_t nfs4_record_opener(const struct compound *c, bool reclaim);

/* The client will reclaim nothing more. With @if_rebooted, only if its verifier has changed. */
nfs4_status_t nfs4_record_reclaimed(const struct compound *c, bool if_rebooted);

/* These three need the registry's mutex. */

/* Puts a client back on record if its record is in the state @from. Nothing waits for that. */
void nfs4_record_restore(struct nfs4_client *client, enum nfs4_record_state from);

/* Must return 0 before the client's state is taken against its will. @why is the new state. */
int nfs4_record_withdraw(struct nfs4_client *client, enum nfs4_record_state why,
			 struct waiter *waiter);

/* For a client that is leaving the registry. Nothing waits for the removal. */
void nfs4_record_forget(struct nfs4_client *client);
