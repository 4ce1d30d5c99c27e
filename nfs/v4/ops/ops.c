/* The NFSv4 program, and its table of operations. */
#include "nfs/v4/ops/ops.h"
#include "nfs/base/statedir.h"

#include "nfs/idmap/names.h"
#include "nfs/nfs.h"
#include "nfs/programs.h"
#include "nfs/v4/state/record.h"
#include "rpc/util/log.h"

#define FILE_	NFS4_NEEDS_FILE
#define BOTH	(NFS4_NEEDS_FILE | NFS4_NEEDS_SAVED)
#define CHANGES NFS4_CHANGES
#define V4_0	NFS4_ONLY_IN_4_0
#define ABSENT	NFS4_ALSO_ABSENT
#define ALONE	NFS4_SESSIONLESS
#define SEQID	NFS4_HAS_SEQID

#define SECINFO_SIZE (4 + 2 * 4 + 3 * 28) /* sys, none, and three of Kerberos */
#define DENIED_SIZE  (32 + NFS4_OPAQUE_MAX)

static const struct nfs4_op ops[] = {
	[OP_ACCESS] = { "access", nfs4_access, FILE_, 8 },
	[OP_CLOSE] = { "close", nfs4_close, FILE_ | CHANGES | SEQID, 16 },
	[OP_COMMIT] = { "commit", nfs4_commit, FILE_, 8 },
	[OP_CREATE] = { "create", nfs4_create, FILE_ | CHANGES, 36 },
	[OP_DELEGPURGE] = { "delegpurge", NULL, 0, 0 },
	[OP_DELEGRETURN] = { "delegreturn", nfs4_delegreturn, FILE_ | CHANGES, 0 },
	[OP_GETATTR] = { "getattr", nfs4_getattr, FILE_ | ABSENT, 0 },
	[OP_GETFH] = { "getfh", nfs4_getfh, FILE_, 4 + FS_HANDLE_MAX },
	[OP_LINK] = { "link", nfs4_link, BOTH | CHANGES, 20 },
	[OP_LOCK] = { "lock", nfs4_lock, FILE_ | CHANGES | SEQID, DENIED_SIZE },
	[OP_LOCKT] = { "lockt", nfs4_lockt, FILE_, DENIED_SIZE },
	[OP_LOCKU] = { "locku", nfs4_locku, FILE_ | CHANGES | SEQID, 16 },
	[OP_LOOKUP] = { "lookup", nfs4_lookup, FILE_, 0 },
	[OP_LOOKUPP] = { "lookupp", nfs4_lookupp, FILE_, 0 },
	[OP_NVERIFY] = { "nverify", nfs4_nverify, FILE_ | ABSENT, 0 },
	[OP_OPEN] = { "open", nfs4_open, FILE_ | CHANGES | SEQID, 112 },
	[OP_OPENATTR] = { "openattr", NULL, 0, 0 },
	[OP_OPEN_CONFIRM] = { "open_confirm", nfs4_open_confirm, FILE_ | CHANGES | SEQID | V4_0,
			      16 },
	[OP_OPEN_DOWNGRADE] = { "open_downgrade", nfs4_open_downgrade, FILE_ | CHANGES | SEQID,
				16 },
	[OP_PUTFH] = { "putfh", nfs4_putfh, 0, 0 },
	[OP_PUTPUBFH] = { "putpubfh", nfs4_putrootfh, 0, 0 },
	[OP_PUTROOTFH] = { "putrootfh", nfs4_putrootfh, 0, 0 },
	[OP_READ] = { "read", nfs4_read, FILE_, 8 },
	[OP_READDIR] = { "readdir", nfs4_readdir, FILE_, 16 },
	[OP_READLINK] = { "readlink", nfs4_readlink, FILE_, 4 },
	[OP_REMOVE] = { "remove", nfs4_remove, FILE_ | CHANGES, 20 },
	[OP_RENAME] = { "rename", nfs4_rename, BOTH | CHANGES, 40 },
	[OP_RENEW] = { "renew", nfs4_renew, V4_0, 0 },
	[OP_RESTOREFH] = { "restorefh", nfs4_restorefh, 0, 0 },
	[OP_SAVEFH] = { "savefh", nfs4_savefh, FILE_, 0 },
	[OP_SECINFO] = { "secinfo", nfs4_secinfo, FILE_, SECINFO_SIZE },
	[OP_SETATTR] = { "setattr", nfs4_setattr, FILE_ | CHANGES, 16 },
	[OP_SETCLIENTID] = { "setclientid", nfs4_setclientid, CHANGES | V4_0, 80 },
	[OP_SETCLIENTID_CONFIRM] = { "setclientid_confirm", nfs4_setclientid_confirm,
				     CHANGES | V4_0, 0 },
	[OP_VERIFY] = { "verify", nfs4_verify, FILE_ | ABSENT, 0 },
	[OP_WRITE] = { "write", nfs4_write, FILE_ | CHANGES, 16 },
	[OP_RELEASE_LOCKOWNER] = { "release_lockowner", nfs4_release_lockowner, V4_0, 0 },

	[OP_BACKCHANNEL_CTL] = { "backchannel_ctl", nfs4_backchannel_ctl, CHANGES, 0 },
	[OP_BIND_CONN_TO_SESSION] = { "bind_conn_to_session", nfs4_bind_conn_to_session, ALONE,
				      24 },
	[OP_EXCHANGE_ID] = { "exchange_id", nfs4_exchange_id, ALONE | CHANGES, 128 },
	[OP_CREATE_SESSION] = { "create_session", nfs4_create_session, ALONE | CHANGES, 96 },
	[OP_DESTROY_SESSION] = { "destroy_session", nfs4_destroy_session, ALONE | CHANGES, 0 },
	[OP_FREE_STATEID] = { "free_stateid", nfs4_free_stateid, CHANGES, 0 },
	[OP_GET_DIR_DELEGATION] = { "get_dir_delegation", nfs4_get_dir_delegation, FILE_ | CHANGES,
				    40 },
	[OP_GETDEVICEINFO] = { "getdeviceinfo", NULL, 0, 0 },
	[OP_GETDEVICELIST] = { "getdevicelist", NULL, 0, 0 },
	[OP_LAYOUTCOMMIT] = { "layoutcommit", NULL, 0, 0 },
	[OP_LAYOUTGET] = { "layoutget", NULL, 0, 0 },
	[OP_LAYOUTRETURN] = { "layoutreturn", NULL, 0, 0 },
	[OP_SECINFO_NO_NAME] = { "secinfo_no_name", nfs4_secinfo_no_name, 0, SECINFO_SIZE },
	[OP_SEQUENCE] = { "sequence", nfs4_sequence, 0, 36 },
	[OP_SET_SSV] = { "set_ssv", NULL, 0, 0 },
	[OP_TEST_STATEID] = { "test_stateid", nfs4_test_stateid, 0, 4 },
	[OP_WANT_DELEGATION] = { "want_delegation", NULL, 0, 0 },
	[OP_DESTROY_CLIENTID] = { "destroy_clientid", nfs4_destroy_clientid, ALONE | CHANGES, 0 },
	[OP_RECLAIM_COMPLETE] = { "reclaim_complete", nfs4_reclaim_complete, CHANGES, 0 },

	[OP_ALLOCATE] = { "allocate", nfs4_allocate, FILE_ | CHANGES, 0 },
	[OP_COPY] = { "copy", nfs4_copy, BOTH | CHANGES, 48 },
	[OP_COPY_NOTIFY] = { "copy_notify", NULL, 0, 0 },
	[OP_DEALLOCATE] = { "deallocate", nfs4_deallocate, FILE_ | CHANGES, 0 },
	[OP_IO_ADVISE] = { "io_advise", nfs4_io_advise, FILE_, 8 },
	[OP_LAYOUTERROR] = { "layouterror", NULL, 0, 0 },
	[OP_LAYOUTSTATS] = { "layoutstats", NULL, 0, 0 },
	[OP_OFFLOAD_CANCEL] = { "offload_cancel", nfs4_offload_cancel, FILE_ | CHANGES, 0 },
	[OP_OFFLOAD_STATUS] = { "offload_status", nfs4_offload_status, FILE_, 16 },
	[OP_READ_PLUS] = { "read_plus", nfs4_read_plus, FILE_, 28 },
	[OP_SEEK] = { "seek", nfs4_seek, FILE_, 12 },
	[OP_WRITE_SAME] = { "write_same", NULL, 0, 0 },
	[OP_CLONE] = { "clone", nfs4_clone, BOTH | CHANGES, 0 },
	[OP_GETXATTR] = { "getxattr", nfs4_getxattr, FILE_, 4 },
	[OP_SETXATTR] = { "setxattr", nfs4_setxattr, FILE_ | CHANGES, 20 },
	[OP_LISTXATTRS] = { "listxattrs", nfs4_listxattrs, FILE_, 16 },
	[OP_REMOVEXATTR] = { "removexattr", nfs4_removexattr, FILE_ | CHANGES, 20 },
};

const struct nfs4_op *nfs4_op_for(uint32_t opcode, uint32_t minor)
{
	static const uint32_t last[] = { OP_RELEASE_LOCKOWNER, OP_RECLAIM_COMPLETE,
					 OP_REMOVEXATTR };

	return opcode >= OP_ACCESS && opcode <= last[minor] ? &ops[opcode] : NULL;
}

bool nfs4_op_stats_read(unsigned int index, struct nfs4_op_stats *stats)
{
	uint32_t opcode = OP_ACCESS + index;

	if (opcode >= ARRAY_SIZE(ops))
		return false;
	*stats = (struct nfs4_op_stats){ ops[opcode].name, nfs4_op_count(opcode) };
	return true;
}

int nfs4_start(void)
{
	static const struct rpc_proc procs[] = {
		{ "null", rpc_null, 0 },
		{ "compound", nfs4_compound, RPC_PROC_RESUMES },
	};
	static const struct rpc_program program = {
		.name = "nfs4",
		.number = NFS_PROGRAM,
		.version = 4,
		.procs = procs,
		.nprocs = ARRAY_SIZE(procs),
		.has_status = true,
		.needs_stream = true,
	};
	int err = idmap_start() ?: nfs4_op_counts_start();

	nfs4_clients_start();
	err = err ?: nfs4_reaper_start();
	if (err) {
		log_error("cannot start NFSv4: %s", strerror(-err));
		return err;
	}
	rpc_program_add(&program);
	return statedir_is_inherited() ? 0 : nfs4_records_load();
}
