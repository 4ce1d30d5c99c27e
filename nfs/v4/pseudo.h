/*
 * The pseudo file system: the read-only directories that lead from the root to the exports
 * (RFC 7530, section 7). Each client sees only the way to what it may mount. These return a
 * negative errno, as nfs/common/access.h describes.
 */
#pragma once

#include "nfs/v4/compound.h"

/* As exports_match(): 0 if some export admits the client, and -EACCES if none does. */
int nfs4_pseudo_match_any(struct compound *c);

/* The export that has fsid=0 for this client, or else "/". */
int nfs4_pseudo_root(struct compound *c, struct nfs4_fh *file);

/* The export at @pseudo, or else @pseudo itself; -ENOENT if it leads this client nowhere. */
int nfs4_pseudo_enter(struct compound *c, const struct nfs_pseudo_node *pseudo,
		      struct nfs4_fh *file);

/*
 * nfs_lookup() has given @err and set covered_by in @file. If an export below that mount point
 * admits the client, @file becomes a pseudo directory that leads there.
 */
int nfs4_pseudo_pass_through(struct compound *c, struct nfs4_fh *file, int err);

int nfs4_pseudo_resolve(struct compound *c, struct slice handle, struct nfs4_fh *file);
/* For a handle of the kernel's server. -ENOENT if it is not that of a pseudo directory. */
int nfs4_pseudo_resolve_kernels(struct compound *c, struct slice handle, struct nfs4_fh *file);
int nfs4_pseudo_lookup(struct compound *c, const struct nfs_pseudo_node *dir, const char *name,
		       struct nfs4_fh *file);

/* The directory above @pseudo, which may be inside another export. */
int nfs4_pseudo_parent(struct compound *c, const struct nfs_pseudo_node *pseudo,
		       struct nfs4_fh *file);

/* The path by which this client reaches @pseudo. */
int nfs4_pseudo_path(struct compound *c, const struct nfs_pseudo_node *pseudo, struct slice *path);

void nfs4_pseudo_handle(const struct nfs4_fh *file, struct fs_handle *handle);
void nfs4_pseudo_getattr(struct compound *c, const struct nfs4_fh *file, struct fs_attr *attr);
uint64_t nfs4_pseudo_mounted_on(const struct nfs4_fh *file);
struct fs_fsid4 nfs4_pseudo_fsid(const struct nfs4_fh *file);

/* Small enough for programs with 32-bit inode numbers. */
static inline uint64_t nfs4_pseudo_fileid(const struct nfs_pseudo_node *pseudo)
{
	return pseudo->id % INT32_MAX + 1;
}
