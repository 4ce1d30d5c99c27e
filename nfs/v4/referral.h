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

/* Encodes the fs_locations of the file system that @object is on. It may defer. */
nfs4_status_t nfs4_put_locations(struct compound *c, const struct nfs_object *object);

/* Encodes those of NFS4_ATTRS_OF_ABSENT in @bits, or fails as 8.3.2 says. It may defer. */
nfs4_status_t nfs4_put_absent_values(struct compound *c, const struct nfs4_subject *subject,
				     nfs4_attrs_t bits);
