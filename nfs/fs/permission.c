/*
 * What a caller may do with a file.
 *
 * The kernel decides, with the thread acting as the caller. In two cases it cannot, and the file's
 * mode and ACL are judged here: for a caller whom a server with one identity cannot become, and for
 * a program on a mount that is noexec only for the server's own processes.
 */
#include <acl/libacl.h>
#include <sys/syscall.h>

#include "nfs/fs/private.h"

/* The entries of an ACL that apply to one caller. Each is a set of R_OK, W_OK and X_OK. */
struct acl_match {
	int user, mask, other;
	bool has_user, has_group, group_suffices;
};

static int bits_of(acl_entry_t entry)
{
	acl_permset_t perms;

	if (acl_get_permset(entry, &perms))
		return 0;
	return (acl_get_perm(perms, ACL_READ) == 1 ? R_OK : 0) |
	       (acl_get_perm(perms, ACL_WRITE) == 1 ? W_OK : 0) |
	       (acl_get_perm(perms, ACL_EXECUTE) == 1 ? X_OK : 0);
}

/* Reads the user or group of a named entry. False if memory is out. */
static bool read_qualifier(acl_entry_t entry, id_t *id)
{
	id_t *qualifier = acl_get_qualifier(entry);

	if (!qualifier)
		return false;
	*id = *qualifier;
	acl_free(qualifier);
	return true;
}

static int match_entry(acl_entry_t entry, const struct fs_cred *cred, gid_t owning_group,
		       int wanted, struct acl_match *match)
{
	int bits = bits_of(entry);
	id_t id = owning_group;
	acl_tag_t tag;

	if (acl_get_tag_type(entry, &tag) ||
	    ((tag == ACL_USER || tag == ACL_GROUP) && !read_qualifier(entry, &id)))
		return -ENOMEM;
	if (tag == ACL_USER && id == cred->uid) {
		match->has_user = true;
		match->user = bits;
	} else if ((tag == ACL_GROUP || tag == ACL_GROUP_OBJ) && cred_in_group(cred, id)) {
		match->has_group = true;
		match->group_suffices |= (bits & wanted) == wanted;
	} else if (tag == ACL_MASK) {
		match->mask = bits;
	} else if (tag == ACL_OTHER) {
		match->other = bits;
	}
	return 0;
}

/* The access check algorithm of acl(5), for anyone but the owner. Returns the bits it grants. */
static int granted_by_acl(acl_t acl, const struct fs_cred *cred, gid_t owning_group, int wanted)
{
	struct acl_match match = { .mask = R_OK | W_OK | X_OK };
	acl_entry_t entry;

	for (int at = ACL_FIRST_ENTRY; acl_get_entry(acl, at, &entry) == 1; at = ACL_NEXT_ENTRY) {
		int err = match_entry(entry, cred, owning_group, wanted, &match);

		if (err)
			return err;
	}
	if (match.has_user)
		return match.user & match.mask;
	if (match.has_group)
		return match.group_suffices ? wanted & match.mask : 0;
	return match.other;
}

static int granted_by_mode(const struct fs_cred *cred, const struct fs_node *node, int wanted)
{
	struct statx stx;
	int granted = stat_at(node->fd, "", &stx);
	acl_t acl;

	if (granted < 0)
		return granted;
	if (stx.stx_uid == cred->uid)
		return (stx.stx_mode & S_IRWXU) >> 6;
	acl = acl_get_file(fd_path(node->fd).text, ACL_TYPE_ACCESS);
	if (!acl && errno == EOPNOTSUPP)
		acl = acl_from_mode(stx.stx_mode);
	if (!acl)
		return -errno;
	granted = granted_by_acl(acl, cred, stx.stx_gid, wanted);
	acl_free(acl);
	return granted;
}

static int check_mode(const struct fs_cred *cred, const struct fs_node *node, int wanted)
{
	int granted = granted_by_mode(cred, node, wanted);

	if (granted < 0)
		return granted;
	return (granted & wanted) == wanted ? 0 : -EACCES;
}

int caller_assume(const struct fs_caller *caller, const struct fs_node *node, int needed)
{
	if (!unlikely(cred_is_foreign(&caller->cred)))
		return cred_assume(&caller->cred);
	if (!needed)
		return cred_assume_server();
	return cred_assume_server() ?: check_mode(&caller->cred, node, needed);
}

int caller_assume_for_reading(const struct fs_caller *caller, const struct fs_node *node)
{
	return node->mnt->is_local ? cred_check(&caller->cred) : caller_assume(caller, node, 0);
}

static int ask_kernel(const struct fs_caller *caller, const struct fs_node *node, int wanted)
{
	return caller_assume(caller, node, wanted)
		       ?: errno_unless(syscall(SYS_faccessat2, node->fd, "", wanted,
					       AT_EACCESS | AT_EMPTY_PATH));
}

static int may_run(const struct fs_caller *caller, struct fs_node *node)
{
	struct statvfs mount;
	struct fs_attr attr;
	int err = fs_getattr(caller, node, &attr);

	if (err)
		return err;
	if (!(attr.stx.stx_mode & (S_IXUSR | S_IXGRP | S_IXOTH)))
		return -EACCES;
	err = ask_kernel(caller, node, X_OK);
	if (err != -EACCES || fs_statvfs(caller, node, &mount) || !(mount.f_flag & ST_NOEXEC))
		return err;
	return caller->cred.uid == 0 ? 0 : check_mode(&caller->cred, node, X_OK);
}

int caller_may(const struct fs_caller *caller, struct fs_node *node, int wanted)
{
	if (wanted == X_OK && node->info.type == S_IFREG)
		return may_run(caller, node);
	return ask_kernel(caller, node, wanted);
}

/* Writing to a device, FIFO or socket happens on the client, and changes nothing in the export. */
static bool export_forbids_writing(const struct fs_caller *caller, mode_t type)
{
	if (type == S_IFDIR)
		return caller->read_only || cred_is_foreign(&caller->cred);
	return caller->read_only && !fs_type_is_special(type);
}

int fs_access(const struct fs_caller *caller, struct fs_node *node, int wanted)
{
	int granted = 0, err = caller_assume(caller, node, 0);

	if (err)
		return err;
	if (export_forbids_writing(caller, node->info.type))
		wanted &= ~W_OK;
	/* Most files allow both reading and writing, so one question usually settles the two. */
	if ((wanted & (R_OK | W_OK)) == (R_OK | W_OK) && caller_may(caller, node, R_OK | W_OK) == 0)
		granted = R_OK | W_OK;
	for (int bit = X_OK; bit <= R_OK; bit <<= 1) {
		if (!(wanted & ~granted & bit))
			continue;
		err = caller_may(caller, node, bit);
		if (!err)
			granted |= bit;
		else if (err != -EACCES && err != -EPERM && err != -EROFS)
			return err;
	}
	return granted;
}
