/* File attributes: RFC 7530, section 5. */
#pragma once

#include "nfs/idmap/names.h"
#include "nfs/v4/attr/acl.h"
#include "nfs/v4/compound.h"

/* A bitmap4. The top bit stands for any attribute beyond it. */
typedef unsigned __int128 nfs4_attrs_t;

#define ATTR(name) ((nfs4_attrs_t)1 << FATTR4_##name)

#define NFS4_ATTRS_WRITE_ONLY (ATTR(TIME_ACCESS_SET) | ATTR(TIME_MODIFY_SET) | ATTR(MODE_UMASK))
#define NFS4_ATTRS_WRITABLE                                                          \
	(NFS4_ATTRS_WRITE_ONLY | ATTR(SIZE) | ATTR(ACL) | ATTR(MODE) | ATTR(OWNER) | \
	 ATTR(OWNER_GROUP))

/* An exclusive create keeps its verifier in the times, so it cannot set them. */
#define NFS4_ATTRS_EXCLUSIVE \
	(NFS4_ATTRS_WRITABLE & ~(ATTR(TIME_ACCESS_SET) | ATTR(TIME_MODIFY_SET)))

nfs4_attrs_t nfs4_get_bitmap(struct xdr_in *in);
void nfs4_put_bitmap(struct xdr_out *out, nfs4_attrs_t bits);
nfs4_attrs_t nfs4_attrs_supported(uint32_t minor);

/* An object whose attributes are to be encoded. */
struct nfs4_subject {
	struct fs_attr attr;
	struct fs_handle handle;
	uint64_t mounted_on;
	struct fs_fsid4 pseudo_fsid; /* if the object has no node */
	/* Unless an ACL is asked for, any object on the same file system will do. */
	const struct nfs_object *object;
};

/* Returns a negative errno. @subject refers to @file. */
int nfs4_describe(struct compound *c, const struct nfs4_fh *file, struct nfs4_subject *subject);

/* Encodes an fattr4 of those in @wanted that exist. It may defer, having encoded part. */
nfs4_status_t nfs4_put_attrs(struct compound *c, const struct nfs4_subject *subject,
			     nfs4_attrs_t wanted);

/* Attributes to set. */
struct nfs4_sattr {
	nfs4_attrs_t given;
	struct fs_sattr fs;
	struct nfs4_posix_acls acls; /* if ATTR(ACL) is given */
};

/* An fattr4 whose values have not been decoded. */
struct nfs4_fattr {
	nfs4_attrs_t bits;
	struct slice values;
};

void nfs4_get_fattr(struct xdr_in *in, struct nfs4_fattr *fattr);

/* Decodes attributes for an object of @type in the current file's export. It may defer. */
nfs4_status_t nfs4_sattr_init(struct compound *c, const struct nfs4_fattr *fattr, mode_t type,
			      struct nfs4_sattr *sattr);

/* Must follow nfs4_sattr_init(), even if that failed. */
void nfs4_sattr_fini(struct nfs4_sattr *sattr);

/*
 * Creates @name in the current directory, and then sets any ACL. If it makes a new object, that is
 * kept in c->created, so that an operation which is parked afterwards does not create it again.
 */
int nfs4_create_object(struct compound *c, const char *name, struct fs_create *how,
		       const struct nfs4_sattr *sattr, struct nfs4_fh *child);

/* idmap.c */

/* Encodes an owner as a number, or as a name to a client that uses names. It may defer. */
nfs4_status_t nfs4_put_owner(struct compound *c, enum idmap_kind kind, uint32_t id);

/* Parses an owner, which is a number or a name. It may defer. */
nfs4_status_t nfs4_parse_owner(struct compound *c, enum idmap_kind kind, struct slice text,
			       uint32_t *id);

/* A 4.0 client has started afresh at this address, and has sent no name yet. */
void nfs4_forget_use_of_names(const union net_addr *addr);
