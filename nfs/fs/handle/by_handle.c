/* Finding a file by asking the kernel. */
#include "nfs/fs/private.h"

/* Opens with the server's power, and leaves the thread with it. */
int mount_open_handle(const struct fs_mount *mnt, struct slice handle, int flags)
{
	struct fs_handle_fields fields = fs_handle_parse(handle);
	union kernel_handle kernel;
	int fd;

	kernel.header.handle_type = fields.kernel_type;
	kernel.header.handle_bytes = (unsigned int)fields.kernel.len;
	memcpy(kernel.space + sizeof(kernel.header), fields.kernel.data, fields.kernel.len);
	cred_raise();
	fd = errno_unless(open_by_handle_at(mnt->fd, &kernel.header, flags | O_CLOEXEC));
	return fd == -ENOENT ? -ESTALE : fd;
}

static int find(struct fs_mount *mnt, struct slice handle, struct fs_node **node)
{
	int fd;

	/* One layer of an overlay may have longer handles than its top's. */
	if (unlikely(fs_handle_parse(handle).kernel_type == FS_IDENTITY_DIGEST))
		return locate_by_name.find(mnt, handle, node);
	fd = mount_open_handle(mnt, handle, O_PATH);
	return fd < 0 ? fd : node_from_handle(mnt, fd, handle, node);
}

/* No O_DIRECTORY: a user namespace may be allowed to open directories, and nothing else. */
bool locate_by_handle_works(const struct fs_mount *mnt)
{
	struct fs_handle handle;
	int fd;

	if (mount_make_handle(mnt, mnt->fd, "", mnt->top.ino, &handle) ||
	    fs_handle_parse(fs_handle_bytes(&handle)).kernel_type >= FS_IDENTITY_DIGEST)
		return false;
	fd = mount_open_handle(mnt, fs_handle_bytes(&handle), O_PATH);
	if (fd >= 0)
		close(fd);
	return fd >= 0 || is_transient(fd);
}

const struct fs_locator locate_by_handle = { .find = find };
