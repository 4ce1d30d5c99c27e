#include "nfs/fs/mode_rights.h"

#include <endian.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <stdlib.h>
#include <sys/xattr.h>

#include "nfs/fs/private.h"

enum {
	ALL_RIGHTS = R_OK | W_OK | X_OK,
	USUAL_ACL_SIZE = 256, /* The kernel clears as many bytes as it is offered. */
};

/* An access ACL, in the form of its extended attribute. */
struct raw_acl {
	struct posix_acl_xattr_header header;
	struct posix_acl_xattr_entry entries[];
};

static int rights_in_acl(const struct raw_acl *acl, size_t size, const struct fs_cred *cred,
			 gid_t owning_group)
{
	size_t count = (size - sizeof(*acl)) / sizeof(acl->entries[0]);
	int user = -1, groups = -1, mask = ALL_RIGHTS, other = 0;

	for (size_t i = 0; i < count; i++) {
		uint16_t tag = le16toh(acl->entries[i].e_tag);
		uint32_t id = tag == ACL_GROUP_OBJ ? owning_group : le32toh(acl->entries[i].e_id);
		int bits = le16toh(acl->entries[i].e_perm) & ALL_RIGHTS;

		if (tag == ACL_USER && id == cred->uid && user < 0)
			user = bits;
		else if ((tag == ACL_GROUP || tag == ACL_GROUP_OBJ) && cred_in_group(cred, id))
			groups = MAX(groups, 0) | bits;
		else if (tag == ACL_MASK)
			mask = bits;
		else if (tag == ACL_OTHER)
			other = bits;
	}
	if (user >= 0)
		return user & mask;
	return groups >= 0 ? groups & mask : other;
}

/* Gives -ENODATA if the file has no ACL, and -ERANGE if that is longer than @size. */
static int read_rights(const struct fs_cred *cred, const struct fs_node *node, gid_t owning_group,
		       struct raw_acl *acl, size_t size)
{
	static const char name[] = "system.posix_acl_access";
	int fd = node->read_fd;
	int len = errno_unless(fd >= 0 ? fgetxattr(fd, name, acl, size)
				       : getxattr(fd_path(node->fd).text, name, acl, size));

	if (len < 0)
		return len == -EOPNOTSUPP ? -ENODATA : len;
	return (size_t)len < sizeof(*acl) ? -ENODATA : rights_in_acl(acl, len, cred, owning_group);
}

static int acl_rights(const struct fs_cred *cred, const struct fs_node *node, gid_t owning_group)
{
	union {
		struct raw_acl acl;
		uint8_t space[USUAL_ACL_SIZE];
	} usual;
	int rights = read_rights(cred, node, owning_group, &usual.acl, sizeof(usual));
	struct raw_acl *large;

	if (rights != -ERANGE)
		return rights;
	large = malloc(XATTR_SIZE_MAX);
	rights = large ? read_rights(cred, node, owning_group, large, XATTR_SIZE_MAX) : -ENOMEM;
	free(large);
	return rights;
}

static int rights_in_mode(const struct fs_cred *cred, const struct statx *stx)
{
	if (stx->stx_uid == cred->uid)
		return stx->stx_mode >> 6 & ALL_RIGHTS;
	return stx->stx_mode >> (cred_in_group(cred, stx->stx_gid) ? 3 : 0) & ALL_RIGHTS;
}

int mode_rights(const struct fs_cred *cred, const struct fs_node *node, const struct statx *stx)
{
	struct statx after;
	int rights, err;

	/* Linux reads no ACL for the owner, nor under a mask that is empty. */
	if (stx->stx_uid == cred->uid || !(stx->stx_mode & S_IRWXG))
		return rights_in_mode(cred, stx);
	rights = acl_rights(cred, node, stx->stx_gid);
	if (rights < 0 && rights != -ENODATA)
		return rights;

	/* The mask of an ACL that has just been removed must not pass for the group's rights. */
	err = stat_at(node->fd, "", &after);
	if (err)
		return err;
	if (after.stx_mode != stx->stx_mode || after.stx_uid != stx->stx_uid ||
	    after.stx_gid != stx->stx_gid)
		return -EAGAIN;
	return rights == -ENODATA ? rights_in_mode(cred, stx) : rights;
}
