#include "nfs/fs/xattr.h"

#include <acl/libacl.h>
#include <sys/xattr.h>

#include "nfs/fs/private.h"

struct xattr_name {
	char text[XATTR_NAME_MAX + 1];
};

static int make_name(struct xattr_name *full, struct slice name)
{
	char *after_prefix = stpcpy(full->text, FS_XATTR_PREFIX);

	if (name.len > XATTR_NAME_MAX - strlen(FS_XATTR_PREFIX))
		return -ENAMETOOLONG;
	if (name.len == 0 || memchr(name.data, 0, name.len))
		return -EINVAL;
	*(char *)mempcpy(after_prefix, name.data, name.len) = '\0';
	return 0;
}

static bool supports(const struct fs_node *node, const char *name)
{
	return getxattr(fd_path(node->mnt->fd).text, name, NULL, 0) >= 0 || errno != EOPNOTSUPP;
}

bool fs_xattrs_supported(struct fs_node *node)
{
	return supports(node, FS_XATTR_PREFIX "rnfsd");
}

bool fs_acls_supported(struct fs_node *node)
{
	return supports(node, "system.posix_acl_access");
}

ssize_t fs_xattr_get(const struct fs_caller *caller, struct fs_node *node, struct slice name,
		     void *value, size_t size)
{
	struct xattr_name full;
	int err = make_name(&full, name) ?: caller_assume(caller, node, R_OK);

	return err ?: errno_unless(getxattr(fd_path(node->fd).text, full.text, value, size));
}

ssize_t fs_xattr_list(const struct fs_caller *caller, struct fs_node *node,
		      char names[XATTR_LIST_MAX])
{
	int err = caller_assume(caller, node, 0);

	return err ?: errno_unless(listxattr(fd_path(node->fd).text, names, XATTR_LIST_MAX));
}

static int end_change(const struct change *change, struct fs_node *node, int err)
{
	change_end(change, true, err);
	return err ?: commit_if_asked(change->caller, node);
}

int fs_xattr_set(const struct fs_caller *caller, struct fs_node *node, struct slice name,
		 struct slice value, int flags)
{
	const struct change change = change_of_node(CHANGE_SET_XATTR, caller, node);
	struct xattr_name full;
	int err = make_name(&full, name) ?: change_begin(&change);

	if (err)
		return err;
	err = CHANGE_CALL(
		&change, setxattr(fd_path(node->fd).text, full.text, value.data, value.len, flags));
	return end_change(&change, node, err);
}

int fs_xattr_remove(const struct fs_caller *caller, struct fs_node *node, struct slice name)
{
	const struct change change = change_of_node(CHANGE_SET_XATTR, caller, node);
	struct xattr_name full;
	int err = make_name(&full, name) ?: change_begin(&change);

	if (err)
		return err;
	err = CHANGE_CALL(&change, removexattr(fd_path(node->fd).text, full.text));
	return end_change(&change, node, err);
}

int fs_acl_get(const struct fs_caller *caller, struct fs_node *node, acl_type_t type, acl_t *acl)
{
	bool possible = type == ACL_TYPE_ACCESS || node->info.type == S_IFDIR;
	struct fs_attr attr;
	int err = caller_assume(caller, node, 0) ?: fs_getattr(caller, node, &attr);

	if (err)
		return err;
	*acl = possible ? acl_get_file(fd_path(node->fd).text, type) : NULL;
	if (!*acl && (!possible || errno == EOPNOTSUPP))
		*acl = type == ACL_TYPE_ACCESS ? acl_from_mode(attr.stx.stx_mode) : acl_init(0);
	return *acl ? 0 : -errno;
}

static int set_default_acl(const struct change *change, const char *path, acl_t acl)
{
	if (acl_entries(acl) > 0)
		return CHANGE_CALL(change, acl_set_file(path, ACL_TYPE_DEFAULT, acl));
	return CHANGE_CALL(change, acl_delete_def_file(path));
}

int fs_acl_set(const struct fs_caller *caller, struct fs_node *node, acl_t access, acl_t inherited)
{
	struct change change = change_of_node(CHANGE_SET_ACL, caller, node);
	struct fd_path path = fd_path(node->fd);
	int err;

	if (inherited && node->info.type != S_IFDIR && acl_entries(inherited) > 0)
		return -ENOTDIR;
	change.acl = access;
	change.default_acl = inherited;
	err = change_begin(&change);
	if (err)
		return err;
	if (access)
		err = CHANGE_CALL(&change, acl_set_file(path.text, ACL_TYPE_ACCESS, access));
	if (!err && inherited && node->info.type == S_IFDIR)
		err = set_default_acl(&change, path.text, inherited);
	return end_change(&change, node, err);
}
