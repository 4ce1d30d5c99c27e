/* The operations. ops.c has their table. */
#pragma once

#include "nfs/v4/compound.h"
#include "rpc/proto/dispatch.h"

typedef nfs4_status_t nfs4_op_fn(struct compound *c);

/* compound.c */
enum rpc_verdict nfs4_compound(struct rpc_req *req);

/* How often @opcode has run. */
uint64_t nfs4_op_count(uint32_t opcode);
int nfs4_op_counts_start(void);

/* filehandle.c */
nfs4_op_fn nfs4_putfh, nfs4_putrootfh, nfs4_getfh, nfs4_savefh, nfs4_restorefh;
nfs4_op_fn nfs4_lookup, nfs4_lookupp, nfs4_secinfo, nfs4_secinfo_no_name;

/* getattr.c, setattr.c */
nfs4_op_fn nfs4_access, nfs4_getattr, nfs4_verify, nfs4_nverify, nfs4_setattr;

/* dirops.c, readdir.c */
nfs4_op_fn nfs4_create, nfs4_remove, nfs4_rename, nfs4_link, nfs4_readdir;

/* data.c. Encodes as much of the current file as the session allows, as an opaque<>. */
struct nfs_read;
nfs4_status_t nfs4_put_data(struct compound *c, struct nfs_read *read);

/* data.c, sparse.c, copy.c */
nfs4_op_fn nfs4_read, nfs4_write, nfs4_commit, nfs4_readlink;
nfs4_op_fn nfs4_allocate, nfs4_deallocate, nfs4_seek, nfs4_read_plus, nfs4_io_advise;
nfs4_op_fn nfs4_clone, nfs4_copy, nfs4_offload_status, nfs4_offload_cancel;

/* xattr.c */
nfs4_op_fn nfs4_getxattr, nfs4_setxattr, nfs4_listxattrs, nfs4_removexattr;

/* clientid.c */
nfs4_op_fn nfs4_setclientid, nfs4_setclientid_confirm, nfs4_renew;
nfs4_op_fn nfs4_exchange_id, nfs4_destroy_clientid, nfs4_reclaim_complete;

/* sequence.c. Keeps the reply if it was asked to, and frees the slot. */
void nfs4_sequence_end(struct compound *c);

/* session.c, sequence.c */
nfs4_op_fn nfs4_create_session, nfs4_destroy_session, nfs4_bind_conn_to_session;
nfs4_op_fn nfs4_sequence, nfs4_backchannel_ctl;

/* open.c, close.c, lock.c, stateid.c */
nfs4_op_fn nfs4_open, nfs4_open_confirm, nfs4_open_downgrade, nfs4_close;
nfs4_op_fn nfs4_lock, nfs4_lockt, nfs4_locku, nfs4_release_lockowner;
nfs4_op_fn nfs4_test_stateid, nfs4_free_stateid;

/* delegation.c */
nfs4_op_fn nfs4_delegreturn, nfs4_get_dir_delegation;
