/*
 * A node comes with its descriptors. No handle could reopen a removed file, and only the descriptor
 * that wrote unstable data hears if that is lost, which is what lets the write verifier stay.
 * Restoring a node touches no file.
 */
#include "nfs/fs/snapshot.h"

#include "nfs/fs/private.h"

enum item {
	ITEM_MOUNT,
	ITEM_NODE,
};

/* What a node has for reading or for writing. */
enum io_descriptor {
	IO_NONE,
	IO_SAME, /* as the node's own */
	IO_OTHER,
};

/* A reference to each node that has been restored. */
static struct fs_node **restored;
static size_t restored_count;

static void put_mount(struct snapshot_out *out, const struct fs_mount *mnt)
{
	xdr_put_u32(&out->xdr, ITEM_MOUNT);
	snapshot_put_reference(out, mnt->exp);
	snapshot_put_fd(out, mnt->fd);
	xdr_put_bool(&out->xdr, mnt->is_submount);
	xdr_put_u32(&out->xdr, mnt->is_kernel_form  ? FS_FORM_KERNEL
			       : mnt->is_first_form ? FS_FORM_FIRST
						    : FS_FORM_USUAL);
	snapshot_put_definition(out, mnt);
}

/* The export's list keeps the mount, as nothing sweeps it until the nodes are back. */
static int restore_mount(struct snapshot_in *in)
{
	struct fs_export *exp = snapshot_get_reference(in);
	int fd = snapshot_get_fd(in), err = 0;
	bool is_submount = xdr_get_bool(&in->xdr);
	enum fs_handle_form form = xdr_get_u32(&in->xdr);
	struct fs_mount *mnt = NULL;

	if (exp)
		err = mount_attach(exp, fd, is_submount, form, &mnt);
	close(fd);
	if (err)
		return err;
	snapshot_define(in, mnt);
	if (mnt)
		mount_put(mnt);
	return 0;
}

static void put_io_descriptor(struct snapshot_out *out, const struct fs_node *node, int fd)
{
	enum io_descriptor kind = fd < 0 ? IO_NONE : fd == node->fd ? IO_SAME : IO_OTHER;

	xdr_put_u32(&out->xdr, kind);
	if (kind == IO_OTHER)
		snapshot_put_fd(out, fd);
}

static int get_io_descriptor(struct snapshot_in *in, int own)
{
	enum io_descriptor kind = xdr_get_bounded(&in->xdr, IO_OTHER);

	return kind == IO_NONE ? -1 : kind == IO_SAME ? own : snapshot_get_fd(in);
}

static void put_node(struct snapshot_out *out, const struct fs_node *node)
{
	if (!snapshot_has_defined(out, node->mnt))
		put_mount(out, node->mnt);
	xdr_put_u32(&out->xdr, ITEM_NODE);
	snapshot_put_reference(out, node->mnt);
	xdr_put_opaque(&out->xdr, fs_handle_bytes(&node->info.handle));
	xdr_put_u64(&out->xdr, node->info.id.dev);
	xdr_put_u64(&out->xdr, node->info.id.ino);
	xdr_put_u32(&out->xdr, node->info.type);
	xdr_put_bool(&out->xdr, node->hides_removal);
	xdr_put_bool(&out->xdr, node->syncs.unstable);
	snapshot_put_fd(out, node->fd);
	put_io_descriptor(out, node, node->read_fd);
	put_io_descriptor(out, node, node->write_fd);
	snapshot_put_definition(out, node);
}

static bool keep(struct fs_node *node)
{
	if (powerof2(restored_count)) {
		struct fs_node **grown =
			reallocarray(restored, 2 * restored_count + 1, sizeof(struct fs_node *));

		if (!grown)
			return false;
		restored = grown;
	}
	restored[restored_count++] = node;
	return true;
}

static void close_io_descriptors(int fd, int read_fd, int write_fd)
{
	if (read_fd >= 0 && read_fd != fd)
		close(read_fd);
	if (write_fd >= 0 && write_fd != fd)
		close(write_fd);
}

static int restore_node(struct snapshot_in *in)
{
	struct fs_mount *mnt = snapshot_get_reference(in);
	struct fs_handle handle = fs_handle_from_bytes(xdr_get_opaque(&in->xdr, FS_HANDLE_MAX));
	uint64_t dev = xdr_get_u64(&in->xdr);
	struct statx stx = { .stx_dev_major = dev >> 32, .stx_dev_minor = (uint32_t)dev };
	bool hides_removal, unstable;
	int fd, read_fd, write_fd, err;
	struct fs_node *node = NULL;

	stx.stx_ino = xdr_get_u64(&in->xdr);
	stx.stx_mode = (uint16_t)xdr_get_u32(&in->xdr);
	hides_removal = xdr_get_bool(&in->xdr);
	unstable = xdr_get_bool(&in->xdr);
	fd = snapshot_get_fd(in);
	read_fd = get_io_descriptor(in, fd);
	write_fd = get_io_descriptor(in, fd);
	if (in->xdr.bad)
		return -EBADMSG;
	if (!mnt) {
		close_io_descriptors(fd, read_fd, write_fd);
		close(fd);
		snapshot_define(in, NULL);
		return 0;
	}

	err = node_new(mnt, fd, false, &stx, &handle, &node);
	if (err || !keep(node))
		return err ?: -ENOMEM;
	snapshot_define(in, node);
	/* A node that had left the cache can have a twin there. Its data has been synced. */
	if (node->fd != fd) {
		close_io_descriptors(fd, read_fd, write_fd);
		return 0;
	}
	node->hides_removal = hides_removal;
	if (read_fd >= 0 && read_fd != fd)
		node_count_descriptor(node, NODE_READ_FD);
	if (write_fd >= 0 && write_fd != fd)
		node_count_descriptor(node, NODE_WRITE_FD);
	node->read_fd = read_fd;
	node->write_fd = write_fd;
	if (unstable)
		unstable_mark(node);
	return 0;
}

static bool is_needed(const struct fs_node *node)
{
	return (node->refs > node->cached || node->syncs.unstable) && !fs_node_is_withdrawn(node);
}

/* Those in the cache go first, so that they are the ones to stay if two have one handle. */
static void save_inode(struct fs_inode *inode, void *out)
{
	const struct fs_node *node;

	mutex_lock(&inode->mutex);
	for (int cached = 1; cached >= 0; cached--) {
		LIST_FOREACH(node, &inode->nodes, in_inode) {
			if (node->cached == cached && is_needed(node))
				put_node(out, node);
		}
	}
	mutex_unlock(&inode->mutex);
}

static int save(struct snapshot_out *out)
{
	xdr_put_u64(&out->xdr, commit_verifier());
	return fs_inode_for_each(save_inode, out);
}

static int restore(struct snapshot_in *in)
{
	int err = 0;

	commit_set_verifier(xdr_get_u64(&in->xdr));
	while (!err && xdr_left(&in->xdr) > 0)
		err = xdr_get_bounded(&in->xdr, ITEM_NODE) == ITEM_NODE ? restore_node(in)
									: restore_mount(in);
	return err;
}

static void resume(void)
{
	while (restored_count > 0)
		fs_node_put(restored[--restored_count]);
	free(restored);
}

const struct snapshot_section fs_section = { "files", 1, .save = save, .restore = restore,
					     .resume = resume };
