/*
 * Copies within this server: RFC 7862, section 4. One that runs in the background has a thread and
 * a stateid of its own, and its client hears the outcome by CB_OFFLOAD or OFFLOAD_STATUS. What is
 * reported as copied is stable.
 */
#pragma once

#include "nfs/fs/extent.h"
#include "nfs/v4/state/callback.h"
#include "nfs/v4/state/state.h"

struct nfs4_copy {
	struct nfs4_stid stid; /* its client is a reference while it runs */
	struct nfs4_principal starter;
	struct nfs4_referring_call started_by;
	struct fs_caller caller;
	struct fs_copy range;
	struct fs_handle target;
	uint64_t verifier;
	_Atomic uint64_t copied;
	atomic_bool cancelled;

	/* The rest is under the client's mutex. Until it has ended, only its thread may free it. */
	LIST_ENTRY(nfs4_copy) link;
	bool disowned;	      /* the client wants to hear no more of it */
	struct waitq cancels; /* the OFFLOAD_CANCELs that wait for it to end */
	int64_t ended_at;
	nfs4_status_t status;

	gid_t groups[];
};

/* A copy of @range, to be made as the caller of @target. Free it with free(). */
struct nfs4_copy *nfs4_copy_new(const struct nfs_object *target, const struct fs_copy *range);

/* Copies and commits on this thread. An error after some progress is left for the next attempt. */
int nfs4_copy_run(struct nfs4_copy *copy);

/* Starts @copy in the background and takes it, unless that cannot be done and it returns false. */
bool nfs4_copy_start(struct compound *c, struct nfs4_copy *copy, struct nfs4_stateid *stateid);

/* Encodes a write_response4. A copy that has only been started has a @stateid. */
void nfs4_put_write_response(struct xdr_out *out, const struct nfs4_stateid *stateid,
			     uint64_t count, uint64_t verifier);

/* The rest need the client's mutex. */

struct nfs4_copy *nfs4_copy_find(struct nfs4_client *client, uint32_t id);

/* Tells the client the outcome of a copy that has ended. */
void nfs4_copy_notify(const struct nfs4_copy *copy);

/* Stops @copy, of which the client will hear no more. Returns true if it had ended, and is gone. */
bool nfs4_copy_disown(struct nfs4_copy *copy);

/* Stops the copies that use a file which @pick chooses, or if that is NULL, disowns them all. */
void nfs4_copies_cancel(struct nfs4_client *client, bool (*pick)(const struct fs_node *node));

/* Forgets the copies that ended more than a lease ago. */
void nfs4_copies_expire(struct nfs4_client *client);
