/* One export's directory tree, as the files of nfs/fs see it. */
#pragma once

#include "nfs/fs/commit.h"
#include "nfs/fs/handle/submounts.h"
#include "nfs/fs/read_ring.h"
#include "nfs/fs/sweep.h"

struct fs_export {
	struct io_limiter limiter;
	uint64_t id;
	char *path;
	uint8_t fsid_len, fsid_bytes[16]; /* what fsid= gives */
	uint64_t fsid;
	atomic_uint refs;
	atomic_bool retired;
	struct fs_pause *_Atomic pause;
	atomic_bool shut;      /* A pause admits no request. */
	atomic_bool closing;   /* A pause allows no new use of its mounts. */
	atomic_uint attaching; /* threads that are opening a mount */
	atomic_uint searches;  /* threads that are scanning one of its mounts */

	struct export_syncs syncs;
	struct sweeper sweeper;
	struct read_ring read_ring;

	struct mutex mounts_mutex; /* RANK_EXPORT */
	LIST_HEAD(, fs_mount) mounts;
	struct submounts submounts;

	LIST_ENTRY(fs_export) link; /* under export.c's mutex */
};

/* Whether the descriptor cache and the searches must let go of @exp. */
static inline bool export_is_letting_go(const struct fs_export *exp)
{
	return exp->retired || exp->closing;
}
