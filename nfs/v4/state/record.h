/*
 * Which NFSv4 clients may have state to reclaim after a restart: RFC 8881, 8.4.3.
 *
 * A client is on record from before its first open until its state is gone, so a record that
 * survives a restart means that nothing has been granted in conflict with it. Its list of
 * files says where it has more than ordinary opens. No call blocks. Those that take a waiter return
 * as records_put() does.
 */
#pragma once

#include "nfs/state/file_list.h"
#include "nfs/v4/state/client.h"

/* Joins the grace period if any client is on record. */
int nfs4_records_load(void);

/* For a snapshot. The clients that are awaited are restored before those that are registered. */
void nfs4_reclaimers_save(struct snapshot_out *out);
int nfs4_reclaimers_restore(struct snapshot_in *in);
int nfs4_record_restore_files(struct snapshot_in *in, struct nfs4_client *client);

/* These four take the registry's mutex. */

/* Whether the client may now take new state, or with @reclaim old, if the file allows it too. */
nfs4_status_t nfs4_check_grace(const struct compound *c, bool reclaim);

/* Puts the compound's client on record, unless grace has ended since its @reclaim was let in. */
nfs4_status_t nfs4_record_opener(const struct compound *c, bool reclaim);

/* The client will reclaim nothing more. With @if_rebooted, only if its verifier has changed. */
nfs4_status_t nfs4_record_reclaimed(const struct compound *c, bool if_rebooted);

/*
 * Waits for the record that a delegation of @node needs, if the client has said that one is @wanted
 * or if this is its first of the kind. Other opens do not wait. Call it before
 * nfs4_record_opener().
 */
nfs4_status_t nfs4_await_delegation_record(const struct compound *c, const struct fs_node *node,
					   bool write, bool wanted);

/* These need the client's mutex. */

/* As file_list_add(), but every failure is -EAGAIN. */
int nfs4_record_holding(struct nfs4_client *client, struct holding holding, struct waiter *waiter);

/* Whether a new delegation may be granted now. If not, it may be soon: its record is ordered. */
bool nfs4_record_delegation(struct nfs4_client *client, const struct fs_node *node, bool write);

/* Whether state of one of these @kinds on @node is on record, and still awaited. */
bool nfs4_may_reclaim(const struct nfs4_client *client, const struct fs_node *node,
		      unsigned int kinds);

/* holdings.c: the list_holdings_fn of a struct nfs4_client. */
void nfs4_list_holdings(void *owner, struct holdings *holdings);

/* These three need the registry's mutex. */

/* Puts a client back on record if its record is in the state @from. Nothing waits for that. */
void nfs4_record_restore(struct nfs4_client *client, enum nfs4_record_state from);

/* Must return 0 before the client's state is taken against its will. @why is the new state. */
int nfs4_record_withdraw(struct nfs4_client *client, enum nfs4_record_state why,
			 struct waiter *waiter);

/* For a client that is leaving the registry. Nothing waits for the removal. */
void nfs4_record_forget(struct nfs4_client *client);
