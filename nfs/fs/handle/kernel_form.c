/*
 * Nothing signs nfsd's handles, and the kernel opens any file of a file system by its id. So a
 * handle is honoured only if it is exactly the one that its file has, generation number included,
 * and the file has been shown to be inside the export. That is then trusted for a moment.
 */
#include "nfs/fs/handle/kernel_form.h"

#include "nfs/fs/hidden.h"
#include "nfs/fs/private.h"

enum {
	SLOTS = 16384,
	TRUST_MS = 1000,
};

/* The handles that have lately been honoured. */
static struct slot {
	const struct fs_export *exp; /* only to compare */
	int64_t expires_at;
	atomic_flag busy; /* A thread that finds this set does without the slot. */
	struct fs_handle given, signed_as;
} slots[SLOTS];

static struct slot *claim(struct slice given)
{
	struct slot *slot = &slots[table_hash(given) % SLOTS];

	return atomic_flag_test_and_set_explicit(&slot->busy, memory_order_acquire) ? NULL : slot;
}

static void release(struct slot *slot)
{
	atomic_flag_clear_explicit(&slot->busy, memory_order_release);
}

static bool recall(const struct fs_export *exp, struct slice given, struct fs_handle *signed_as)
{
	struct slot *slot = claim(given);
	bool found;

	if (!slot)
		return false;
	found = slot->exp == exp && clock_ms() < slot->expires_at &&
		slice_equal(fs_handle_bytes(&slot->given), given);
	if (found)
		*signed_as = slot->signed_as;
	release(slot);
	return found;
}

static void remember(const struct fs_node *node, struct slice given)
{
	struct slot *slot = claim(given);

	if (!slot)
		return;
	slot->exp = node->info.exp;
	slot->expires_at = clock_ms() + TRUST_MS;
	slot->given = fs_handle_from_bytes(given);
	slot->signed_as = node->info.handle;
	release(slot);
}

void kernel_form_translate(const struct fs_mount *mnt, struct fs_inode_id id,
			   struct fs_handle *handle)
{
	struct fs_handle_fields fields = fs_handle_parse(fs_handle_bytes(handle));
	struct fs_handle kernels = mnt->kernel.root;

	/* nfsd cannot have served such a file, so its signed handle will do. */
	if (fields.identity_type > UINT8_MAX || mnt->locator != &locate_by_handle)
		return;
	if (!same_inode(id, mnt->top)) {
		kernels.bytes[KERNEL_FILE_TYPE_AT] = (uint8_t)fields.identity_type;
		memcpy(kernels.bytes + kernels.len, fields.identity.data, fields.identity.len);
		kernels.len += fields.identity.len;
	}
	*handle = kernels;
}

struct fs_handle fs_kernel_handle(const struct fs_node *node)
{
	struct fs_handle handle = node->info.handle;

	kernel_form_translate(node->mnt, node->info.id, &handle);
	return handle;
}

struct fs_fsid4 fs_kernel_fsid4(const struct fs_node *node)
{
	return node->mnt->kernel.fsid4;
}

uint64_t fs_kernel_mounted_on(const struct fs_node *node)
{
	const struct fs_mount *mnt = node->mnt;

	return same_inode(node->info.id, mnt->top) ? mnt->kernel.mounted_on : node->info.id.ino;
}

int fs_kernel_identify(struct fs_export *exp, const char *submount, struct kernel_id *id,
		       uint32_t *fs_id)
{
	struct fs_mount *mnt;
	int err = submount ? mount_of_submount(exp, submount, FS_FORM_KERNEL, &mnt)
			   : mount_of_root(exp, FS_FORM_KERNEL, &mnt);

	if (err)
		return err;
	*id = mnt->kernel;
	*fs_id = mnt->fs_id;
	err = mnt->locator == &locate_by_handle ? 0 : -EOPNOTSUPP;
	mount_put(mnt);
	return err;
}

static int open_given(const struct fs_mount *mnt, struct slice given)
{
	size_t at = mnt->kernel.root.len;
	int fd;

	if (given.len == at)
		return open_resolving(mnt->fd, ".", O_PATH, 0);
	fd = open_by_identity(mnt, given.data[KERNEL_FILE_TYPE_AT],
			      slice_make(given.data + at, given.len - at));
	return fd >= 0 || is_transient(fd) || fd == -EIO ? fd : -ESTALE;
}

/* The signed handle of the file that @given names, wherever on the file system that is. */
static int sign(const struct fs_mount *mnt, struct slice given, struct fs_handle *signed_as)
{
	struct fs_handle expected;
	struct statx stx;
	int fd, err;

	CRED_RAISED_SCOPE();
	fd = open_given(mnt, given);
	if (fd < 0)
		return fd;
	err = stat_at(fd, "", &stx)
		      ?: mount_make_handle(mnt, FS_FORM_KERNEL, fd, "", &stx, signed_as);
	close(fd);
	if (err)
		return err;
	expected = *signed_as;
	kernel_form_translate(mnt, fs_inode_id_of(&stx), &expected);
	if (!slice_equal(fs_handle_bytes(&expected), given))
		return -ESTALE;
	return fs_check_not_hidden(&stx);
}

static int check_directory_inside(const struct fs_node *node)
{
	struct fs_mount *holder;
	int err;

	CRED_RAISED_SCOPE();
	if (mount_plainly_holds(node->mnt, node->fd))
		return 0;
	err = mount_of_directory(node->info.exp, node->fd, FS_FORM_KERNEL, &holder);
	if (!err)
		mount_put(holder);
	return err;
}

/* A file that a client holds open was inside when it was opened, and may have no name by now. */
static int check_inside(const struct fs_node *node, struct waiter *waiter)
{
	const struct fs_caller server = { .cred = { .uid = getuid(), .gid = getgid() } };

	if (node->mnt->kernel.is_whole || node->pins > 0)
		return 0;
	if (node->info.type == S_IFDIR)
		return check_directory_inside(node);
	return subtree_plainly_lacks(node) ? -ESTALE : fs_check_subtree(&server, node, waiter);
}

static int sign_on_mount(struct fs_export *exp, uint32_t fs_id, struct slice given, bool submounts,
			 struct waiter *waiter, struct fs_handle *signed_as)
{
	struct fs_handle root;
	struct fs_mount *mnt;
	int err = mount_of_id(exp, fs_id, FS_FORM_KERNEL, submounts, waiter, &mnt);

	if (err)
		return err == -ESTALE ? -ENODEV : err;
	if (kernel_root_of(given, &root) &&
	    slice_equal(fs_handle_bytes(&root), fs_handle_bytes(&mnt->kernel.root)))
		err = sign(mnt, given, signed_as);
	else
		err = -ENODEV;
	mount_put(mnt);
	return err;
}

int fs_kernel_resolve(struct fs_export *exp, uint32_t fs_id, struct slice handle, bool submounts,
		      struct waiter *waiter, struct fs_node **result)
{
	struct fs_handle signed_as = { 0 };
	struct fs_node *node = NULL;
	int err;

	if (recall(exp, handle, &signed_as))
		return fs_resolve(exp, fs_handle_bytes(&signed_as), submounts, waiter, result);
	err = sign_on_mount(exp, fs_id, handle, submounts, waiter, &signed_as)
		      ?: fs_resolve(exp, fs_handle_bytes(&signed_as), submounts, waiter, &node);
	if (err)
		return err;
	err = check_inside(node, waiter);
	if (err) {
		fdcache_forget_unused(node);
		fs_node_put(node);
		return err;
	}
	remember(node, handle);
	*result = node;
	return 0;
}
