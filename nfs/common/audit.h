/*
 * What goes into the audit log: changes, as the change hook reports them; refusals; and under
 * audit=all, opens and the first reads and writes.
 *
 * A change is logged where it is made, and a refusal where its operation ends. So a call that is
 * parked and run again, or is answered from a cache of replies, appears once.
 */
#pragma once

#include "nfs/common/access.h"

/* For an audited entry that has admitted the caller. It may park the request, or give -EAGAIN. */
int audit_attach(struct rpc_req *req, struct nfs_object *object);

/* For nfs_log_refusal(). @entry may be NULL. */
void audit_export_refusal(struct rpc_req *req, const char *path, const struct export_entry *entry,
			  const char *reason);

/* Call these through the functions below. */
void audit_record_refusal(const struct nfs_object *object, int err);
void audit_record_io(const struct nfs_object *file, int access);
void audit_record_open(const struct nfs_object *file, bool reads, bool writes);

/* An operation on @object has ended with @err. If that is a refusal, it is logged. */
static inline void audit_outcome(const struct nfs_object *object, int err)
{
	if (unlikely(err) && object->node && object->caller.observer)
		audit_record_refusal(object, err);
}

/* The caller has been authorised to read (R_OK) or write (W_OK) @file. */
static inline void audit_io(const struct nfs_object *file, int access)
{
	if (unlikely(file->entry->audit == EXPORT_AUDIT_ALL))
		audit_record_io(file, access);
}

/* The caller has opened @file. */
static inline void audit_open(const struct nfs_object *file, bool reads, bool writes)
{
	if (unlikely(file->entry->audit == EXPORT_AUDIT_ALL))
		audit_record_open(file, reads, writes);
}
