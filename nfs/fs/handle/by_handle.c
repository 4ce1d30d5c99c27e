/* Finding a file by asking the kernel. */
#include "nfs/fs/private.h"

static int open_handle(const struct fs_mount *mnt, uint16_t type, struct slice identity, int flags)
{
	union kernel_handle kernel;
	int fd;

	kernel.header.handle_type = type;
	kernel.header.handle_bytes = (unsigned int)identity.len;
	memcpy(kernel.space + sizeof(kernel.header), identity.data, identity.len);
	might_block();
	fd = errno_unless(open_by_handle_at(mnt->fd, &kernel.header, flags | O_CLOEXEC));
	return fd == -ENOENT ? -ESTALE : fd;
}

int open_by_identity(const struct fs_mount *mnt, uint16_t type, struct slice identity)
{
	return open_handle(mnt, type, identity, O_PATH);
}

int reopen_by_handle(const struct fs_node *node, int flags)
{
	struct fs_handle_fields fields = fs_handle_parse(fs_handle_bytes(&node->info.handle));

	if (node->mnt->locator != &locate_by_handle || !node->mnt->goes_by_mode ||
	    fields.identity_type >= FS_IDENTITY_DIGEST || !cred_may_open_by_handle())
		return -EOPNOTSUPP;
	return open_handle(node->mnt, fields.identity_type, fields.identity, flags);
}

/* A FUSE daemon that has been restarted gives its old node ids to other files. */
static int check_inode_number(int fd, uint32_t ino)
{
	struct statx stx;
	int err = stat_at(fd, "", &stx);

	if (err)
		return err == -ENOENT ? -ESTALE : err;
	return (uint32_t)stx.stx_ino == ino ? 0 : -ESTALE;
}

static int find(struct fs_mount *mnt, struct slice handle, struct waiter *waiter,
		struct fs_node **node)
{
	struct fs_handle_fields fields = fs_handle_parse(handle);
	int fd, err;

	/* The handle is short, or one layer of an overlay has longer handles than its top has. */
	if (unlikely(fields.identity_type >= FS_IDENTITY_DIGEST))
		return locate_by_name.find(mnt, handle, waiter, node);
	cred_override_modes();
	fd = open_by_identity(mnt, fields.identity_type, fields.identity);
	if (unlikely(fd == -EPERM)) {
		/* In a user namespace, the kernel asks for more than those capabilities. */
		CRED_RAISED_SCOPE();
		fd = open_by_identity(mnt, fields.identity_type, fields.identity);
	}
	if (fd < 0)
		return fd;
	err = mnt->is_fuse ? check_inode_number(fd, fields.ino) : 0;
	if (err) {
		close(fd);
		return err;
	}
	return node_from_handle(mnt, fd, handle, node);
}

/* This uses no O_DIRECTORY: a user namespace may be allowed to open directories alone. */
bool locate_by_handle_works(const struct fs_mount *mnt, const struct identity *top)
{
	int fd;

	if (top->type >= FS_IDENTITY_DIGEST)
		return false;
	CRED_RAISED_SCOPE();
	fd = open_by_identity(mnt, top->type, slice_make(top->bytes, top->len));
	if (fd >= 0)
		close(fd);
	return fd >= 0 || is_transient(fd);
}

const struct fs_locator locate_by_handle = { .find = find };
