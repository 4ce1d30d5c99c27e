/*
 * What a caller may do with a file.
 *
 * The kernel decides, with the thread acting as the caller. In three cases the file's mode and ACL
 * are judged here instead:
 *
 *  - A server with one identity cannot become the caller.
 *  - A program is on a mount that is noexec only for the server's own processes.
 *  - A call only reads, and users are taking turns. Becoming one costs more than the call itself.
 *    The thread then overrides modes, so the kernel still makes every check that does not depend on
 *    the user. No verdict is remembered: each rests on attributes that were read for that call.
 */
#include <sys/syscall.h>

#include "nfs/fs/mode_rights.h"
#include "nfs/fs/private.h"

static int check_mode(const struct fs_cred *cred, const struct fs_node *node, int wanted)
{
	struct statx stx;
	int rights = stat_at(node->fd, "", &stx) ?: mode_rights(cred, node, &stx);

	if (rights < 0)
		return rights;
	return (rights & wanted) == wanted ? 0 : -EACCES;
}

/* Gives the caller's @rights, with the thread overriding modes. False if the kernel must judge. */
static bool judge(const struct fs_caller *caller, struct fs_node *node, int *rights)
{
	struct fs_attr attr;

	if (!node->mnt->goes_by_mode || !cred_is_passing(&caller->cred) ||
	    fs_getattr(caller, node, &attr) ||
	    cred_may_be_unmapped(attr.stx.stx_uid, attr.stx.stx_gid))
		return false;
	cred_override_modes();
	/* A directory's ACL is needed for every look-up, and is read faster from an open one. */
	if (node->info.type == S_IFDIR && attr.stx.stx_uid != caller->cred.uid)
		node_read_fd(node);
	*rights = mode_rights(&caller->cred, node, &attr.stx);
	return *rights >= 0;
}

bool caller_is_known_to_have(const struct fs_caller *caller, struct fs_node *node, int needed)
{
	int rights;

	return judge(caller, node, &rights) && (rights & needed) == needed;
}

void caller_prepare_to_open(const struct fs_caller *caller, const struct fs_node *node)
{
	if (node->mnt->goes_by_mode && !cred_is_current(&caller->cred))
		cred_override_modes();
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

static int thread_may(const struct fs_node *node, int wanted)
{
	return errno_unless(
		syscall(SYS_faccessat2, node->fd, "", wanted, AT_EACCESS | AT_EMPTY_PATH));
}

static int ask_kernel(const struct fs_caller *caller, const struct fs_node *node, int wanted)
{
	return caller_assume(caller, node, wanted) ?: thread_may(node, wanted);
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

static int may_as_caller(const struct fs_caller *caller, struct fs_node *node, int wanted)
{
	if (wanted == X_OK && node->info.type == S_IFREG)
		return may_run(caller, node);
	return ask_kernel(caller, node, wanted);
}

int caller_may(const struct fs_caller *caller, struct fs_node *node, int wanted)
{
	if (caller_is_known_to_have(caller, node, wanted) && thread_may(node, wanted) == 0)
		return 0;
	return may_as_caller(caller, node, wanted);
}

/* Writing to a device, FIFO or socket happens on the client, and changes nothing in the export. */
static bool export_forbids_writing(const struct fs_caller *caller, mode_t type)
{
	if (type == S_IFDIR)
		return caller->read_only || cred_is_foreign(&caller->cred);
	return caller->read_only && !fs_type_is_special(type);
}

static int access_as_caller(const struct fs_caller *caller, struct fs_node *node, int wanted)
{
	int granted = 0, err = caller_assume(caller, node, 0);

	if (err)
		return err;
	/* Most files allow both reading and writing, so one question usually settles the two. */
	if ((wanted & (R_OK | W_OK)) == (R_OK | W_OK) &&
	    may_as_caller(caller, node, R_OK | W_OK) == 0)
		granted = R_OK | W_OK;
	for (int bit = X_OK; bit <= R_OK; bit <<= 1) {
		if (!(wanted & ~granted & bit))
			continue;
		err = may_as_caller(caller, node, bit);
		if (!err)
			granted |= bit;
		else if (err != -EACCES && err != -EPERM && err != -EROFS)
			return err;
	}
	return granted;
}

int fs_access(const struct fs_caller *caller, struct fs_node *node, int wanted)
{
	int rights;

	if (export_forbids_writing(caller, node->info.type))
		wanted &= ~W_OK;
	if (judge(caller, node, &rights) && thread_may(node, rights & wanted) == 0)
		return rights & wanted;
	return access_as_caller(caller, node, wanted);
}
