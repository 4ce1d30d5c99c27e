/*
 * File systems that are elsewhere, or elsewhere too: RFC 7530, section 8.
 *
 * For a client whose entry has refer=, an export is an absent file system. Any way into it, by name
 * or by a handle from when it was present, leads to its root: a pseudo directory that has that
 * entry. Nothing on the disk is touched.
 */
#pragma once

#include "nfs/v4/attr/attr.h"

#define NFS4_ATTRS_OF_ABSENT \
	(ATTR(FSID) | ATTR(RDATTR_ERROR) | ATTR(FS_LOCATIONS) | ATTR(MOUNTED_ON_FILEID))

static inline bool nfs4_is_absent(const struct nfs4_fh *file)
{
	return file->pseudo && file->object.entry;
}

/* @err is from finding @file. If it says that the export is a referral, @file becomes its root. */
static inline int nfs4_accept_absent(struct nfs4_fh *file, int err)
{
	if (err != -EMOVED || !file->object.entry || !file->object.entry->refer)
		return err;
	file->pseudo = file->object.exp->pseudo;
	return 0;
}

/* Encodes the fs_locations of the file system that @object is on. It may defer. */
nfs4_status_t nfs4_put_locations(struct compound *c, const struct nfs_object *object);

/* Encodes the values of @bits, out of NFS4_ATTRS_OF_ABSENT, or fails as 8.3.2 says. It may defer.
 */
nfs4_status_t nfs4_put_absent_values(struct compound *c, const struct nfs4_subject *subject,
				     nfs4_attrs_t bits);
