#include "nfs/base/settings.h"
#include "nfs/programs.h"
#include "nfs/v3/nfs3.h"

static const struct rpc_proc procs[] = {
	[0] = { "null", rpc_null, 0 },
	[1] = { "getattr", nfs3_getattr, 0 },
	[2] = { "setattr", nfs3_setattr, RPC_PROC_CACHED },
	[3] = { "lookup", nfs3_lookup, 0 },
	[4] = { "access", nfs3_access, 0 },
	[5] = { "readlink", nfs3_readlink, 0 },
	[6] = { "read", nfs3_read, 0 },
	[7] = { "write", nfs3_write, RPC_PROC_CACHED | RPC_PROC_BULK },
	[8] = { "create", nfs3_create, RPC_PROC_CACHED },
	[9] = { "mkdir", nfs3_mkdir, RPC_PROC_CACHED },
	[10] = { "symlink", nfs3_symlink, RPC_PROC_CACHED },
	[11] = { "mknod", nfs3_mknod, RPC_PROC_CACHED },
	[12] = { "remove", nfs3_remove, RPC_PROC_CACHED },
	[13] = { "rmdir", nfs3_rmdir, RPC_PROC_CACHED },
	[14] = { "rename", nfs3_rename, RPC_PROC_CACHED },
	[15] = { "link", nfs3_link, RPC_PROC_CACHED },
	[16] = { "readdir", nfs3_readdir, 0 },
	[17] = { "readdirplus", nfs3_readdirplus, 0 },
	[18] = { "fsstat", nfs3_fsstat, 0 },
	[19] = { "fsinfo", nfs3_fsinfo, 0 },
	[20] = { "pathconf", nfs3_pathconf, 0 },
	[21] = { "commit", nfs3_commit, 0 },
};

void nfs3_start(void)
{
	static struct rpc_program program = {
		.name = "nfs3",
		.number = NFS_PROGRAM,
		.version = 3,
		.procs = procs,
		.nprocs = ARRAY_SIZE(procs),
		.has_status = true,
	};

	program.needs_stream = !nfs_settings.udp;
	rpc_program_add(&program);
}
