/* What the NFS service adds to rpc/gss/: when it starts, and which user a principal is. */
#pragma once

#include "nfs/exports/exports.h"
#include "nfs/fs/cred.h"

/* Whether sec= lists krb5, krb5i or krb5p. */
bool nfs_entry_has_kerberos(const struct export_entry *entry);

/*
 * Starts Kerberos once @table asks for it or there is a keytab, and warns if @table asks in vain.
 * One thread at a time, with the daemon's own credentials.
 */
int nfs_kerberos_prepare(const struct exports_table *table);

/*
 * Sets the ids and groups of the principal that made @req, before any squashing. One that is no
 * local user, as a machine is not, has -1 for both ids. Returns upcall_get()'s errors but -ENOENT.
 */
int nfs_kerberos_identify(struct rpc_req *req, struct fs_cred *cred);
