/*
 * NFSv4 ACLs, kept as POSIX ACLs: RFC 7530, section 6.
 *
 * A POSIX ACL is shown exactly. An NFSv4 ACL is stored as the POSIX ACL that gives each user
 * what the original is sure to give them, whichever groups they are in. It is refused if POSIX
 * would have to grant more than it says.
 */
#pragma once

#include <sys/acl.h>

#include "nfs/v4/compound.h"

enum ace_type {
	ACE_ALLOW = 0,
	ACE_DENY = 1,
};

enum ace_flags {
	ACE_FILE_INHERIT = 0x01,
	ACE_DIRECTORY_INHERIT = 0x02,
	ACE_NO_PROPAGATE = 0x04,
	ACE_INHERIT_ONLY = 0x08,
	ACE_IS_GROUP = 0x40,
	ACE_INHERITED = 0x80,

	ACE_INHERIT = ACE_FILE_INHERIT | ACE_DIRECTORY_INHERIT,
	ACE_KNOWN_FLAGS =
		ACE_INHERIT | ACE_NO_PROPAGATE | ACE_INHERIT_ONLY | ACE_IS_GROUP | ACE_INHERITED,
};

enum ace_mask {
	ACE_READ_DATA = 0x1,
	ACE_WRITE_DATA = 0x2,
	ACE_APPEND_DATA = 0x4,
	ACE_EXECUTE = 0x20,
	ACE_DELETE_CHILD = 0x40,
	ACE_READ_ATTRIBUTES = 0x80,
	ACE_WRITE_ATTRIBUTES = 0x100,
	ACE_DELETE = 0x10000,
	ACE_READ_ACL = 0x20000,
	ACE_WRITE_ACL = 0x40000,
	ACE_SYNCHRONIZE = 0x100000,

	/* What POSIX lets everyone do, and the owner besides. */
	ACE_ANYONE_MAY = ACE_READ_ATTRIBUTES | ACE_READ_ACL | ACE_SYNCHRONIZE,
	ACE_OWNER_MAY = ACE_WRITE_ATTRIBUTES | ACE_WRITE_ACL,
};

/* What POSIX's one write bit stands for. */
static inline uint32_t ace_write_mask(bool is_dir)
{
	return ACE_WRITE_DATA | ACE_APPEND_DATA | (is_dir ? ACE_DELETE_CHILD : 0);
}

/* "OWNER@", "GROUP@" or "EVERYONE@" for those tags; NULL for any other. */
const char *ace_special_name(acl_tag_t tag);

/* acl_from_posix.c. It may defer. */
nfs4_status_t nfs4_put_acl(struct compound *c, const struct nfs_object *object);

struct nfs4_posix_acls {
	acl_t access, inherited;
};

/* acl_to_posix.c. It may defer. */
nfs4_status_t nfs4_get_acl(struct compound *c, struct xdr_in *in, bool is_dir, uid_t owner,
			   struct nfs4_posix_acls *acls);
void nfs4_skip_acl(struct xdr_in *in);
void nfs4_posix_acls_free(struct nfs4_posix_acls *acls);
