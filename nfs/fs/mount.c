/* The open mounts of an export, and finding the one that a handle or a directory is on. */
#include "nfs/fs/eviction.h"
#include "nfs/fs/private.h"
#include "rpc/util/log.h"

enum {
	MAX_DEPTH = 65536,
};

struct fs_mount *mount_get(struct fs_mount *mnt)
{
	mnt->refs++;
	return mnt;
}

static void mount_free(struct fs_mount *mnt)
{
	if (mnt->fd >= 0)
		close(mnt->fd);
	fs_export_put(mnt->exp);
	free(mnt->paused_path);
	free(mnt);
}

void mount_put(struct fs_mount *mnt)
{
	if (--mnt->refs == 0)
		mount_free(mnt);
}

static bool serves_form(const struct fs_mount *mnt, enum fs_handle_form form)
{
	if (mnt->is_kernel_form != (form == FS_FORM_KERNEL))
		return false;
	return !mnt->id_depends_on_form || mnt->is_first_form == (form == FS_FORM_FIRST);
}

/* The open mount whose top is @top, or if that is NULL, whose id is @fs_id. */
static struct fs_mount *find_mount(struct fs_export *exp, enum fs_handle_form form,
				   const struct statx *top, uint32_t fs_id)
{
	struct fs_mount *mnt;

	mutex_lock(&exp->mounts_mutex);
	LIST_FOREACH(mnt, &exp->mounts, link) {
		bool same = top ? mnt->mount_id == top->stx_mnt_id &&
					    same_inode(mnt->top, fs_inode_id_of(top))
				: mnt->fs_id == fs_id;

		if (same && serves_form(mnt, form) && !exp->closing) {
			mount_get(mnt);
			break;
		}
	}
	mutex_unlock(&exp->mounts_mutex);
	return mnt;
}

/* Makes a mount whose top is the directory @fd. It is yet to be identified. */
static int mount_new(struct fs_export *exp, int fd, const struct statx *top, bool is_submount,
		     struct fs_mount **result)
{
	struct fs_mount *mnt = malloc(sizeof(*mnt));
	int err;

	if (!mnt)
		return -ENOMEM;
	*mnt = (struct fs_mount){
		.exp = fs_export_get(exp),
		.refs = 1,
		.fd = open_resolving(fd, ".", O_RDONLY | O_DIRECTORY, 0),
		.top = fs_inode_id_of(top),
		.mount_id = top->stx_mnt_id,
		.is_submount = is_submount,
		.reconnect.mutex = MUTEX_INIT(RANK_EXPORT),
	};
	err = MIN(mnt->fd, 0);
	if (err)
		mount_free(mnt);
	else
		*result = mnt;
	return err;
}

/* Gives the export's list a reference to @mnt. */
static void enlist(struct fs_export *exp, struct fs_mount *mnt)
{
	mutex_lock(&exp->mounts_mutex);
	LIST_INSERT_HEAD(&exp->mounts, mnt, link);
	mnt->refs++;
	mutex_unlock(&exp->mounts_mutex);
}

/* Two threads may each make one, which does no harm. */
int mount_attach(struct fs_export *exp, int fd, bool is_submount, enum fs_handle_form form,
		 struct fs_mount **mnt)
{
	struct statx top;
	int err = stat_at(fd, "", &top);

	if (err)
		return err;
	*mnt = find_mount(exp, form, &top, 0);
	if (*mnt)
		return 0;
	err = mount_new(exp, fd, &top, is_submount, mnt);
	if (err)
		return err;
	err = mount_identify(*mnt, form) ?: eviction_watch(*mnt);
	if (err) {
		mount_free(*mnt);
		return err;
	}
	enlist(exp, *mnt);
	if (is_submount)
		submounts_note(*mnt);
	return 0;
}

/* The path has no links in it, unless a client of an enclosing export has since made one. */
static int open_top(const struct fs_export *exp, const char *path)
{
	int err = exp->retired ? -ESTALE : exp->closing ? -EAGAIN : cred_assume_server();

	CRED_RAISED_SCOPE();
	might_block();
	return err ?: open_resolving(AT_FDCWD, path, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
}

static int attach_path(struct fs_export *exp, const char *path, bool is_submount,
		       enum fs_handle_form form, struct fs_mount **mnt)
{
	int fd, err;

	exp->attaching++;
	err = fd = open_top(exp, path);
	if (fd >= 0) {
		CRED_RAISED_SCOPE();
		err = mount_attach(exp, fd, is_submount, form, mnt);
		close(fd);
	}
	exp->attaching--;
	return err;
}

int mount_of_root(struct fs_export *exp, enum fs_handle_form form, struct fs_mount **mnt)
{
	int err = attach_path(exp, exp->path, false, form, mnt);

	if (err && !exp->retired && !exp->pause)
		log_limited(LOG_ERR, "cannot serve %s: %s", exp->path, strerror(-err));
	return err;
}

int mount_of_submount(struct fs_export *exp, const char *path, enum fs_handle_form form,
		      struct fs_mount **mnt)
{
	return attach_path(exp, path, true, form, mnt);
}

int mount_probe(struct fs_export *exp, const char *path, enum fs_handle_form form, uint32_t *fs_id,
		bool *depends_on_form)
{
	int fd = open_top(exp, path), err;
	struct fs_mount *mnt;
	struct statx top;

	if (fd < 0)
		return fd;
	CRED_RAISED_SCOPE();
	err = stat_at(fd, "", &top);
	if (!err)
		err = mount_new(exp, fd, &top, true, &mnt);
	close(fd);
	if (err)
		return err;
	err = mount_identify(mnt, form);
	*fs_id = mnt->fs_id;
	*depends_on_form = mnt->id_depends_on_form;
	mount_free(mnt);
	return err;
}

int mount_of_id(struct fs_export *exp, uint32_t fs_id, enum fs_handle_form form, bool submounts,
		struct waiter *waiter, struct fs_mount **mnt)
{
	int err;

	*mnt = find_mount(exp, form, NULL, fs_id);
	if (*mnt)
		return 0;
	err = mount_of_root(exp, form, mnt);
	if (err)
		return err == -ENOENT || err == -ENOTDIR || err == -ELOOP ? -ESTALE : err;
	if ((*mnt)->fs_id == fs_id)
		return 0;
	mount_put(*mnt);
	return submounts ? submounts_find(exp, fs_id, form, waiter, mnt) : -ESTALE;
}

int mount_locate(struct fs_export *exp, struct slice handle, bool submounts, struct waiter *waiter,
		 struct fs_node **node)
{
	struct fs_handle_fields fields = fs_handle_parse(handle);
	struct fs_mount *mnt;
	int err = mount_of_id(exp, fields.fs_id, fields.form, submounts, waiter, &mnt);

	if (err)
		return err;
	err = mnt->locator->find(mnt, handle, waiter, node);
	mount_put(mnt);
	return err;
}

/*
 * Climbs from the directory @fd to the top of @root, and opens the top of the first submount on the
 * way, if there is one. -ESTALE if the climb never gets there.
 */
static int climb(const struct fs_mount *root, int fd, int *mount_top)
{
	struct statx stx, below = { 0 };
	int at = open_resolving(fd, ".", O_PATH, 0), err = -ESTALE;

	for (unsigned int depth = 0; at >= 0 && depth < MAX_DEPTH; depth++) {
		int parent;

		if (stat_at(at, "", &stx) ||
		    (stx.stx_mnt_id == below.stx_mnt_id && stx.stx_ino == below.stx_ino &&
		     stx.stx_dev_minor == below.stx_dev_minor))
			break;
		if (stx.stx_mnt_id == root->mount_id &&
		    same_inode(root->top, fs_inode_id_of(&stx))) {
			err = 0;
			break;
		}
		below = stx;
		parent = open_resolving(at, "..", O_PATH, 0);
		if (*mount_top < 0 && stx.stx_attributes & STATX_ATTR_MOUNT_ROOT)
			*mount_top = at;
		else
			close(at);
		at = parent;
	}
	if (at >= 0)
		close(at);
	return at < 0 && at != -ENOENT ? at : err;
}

static size_t depth_of(struct slice path)
{
	size_t depth = 0;

	for (size_t i = 0; i + 1 < path.len; i++)
		depth += path.data[i] == '/';
	return depth;
}

/*
 * Makes climb()'s check in one step, for a directory on @mnt itself. Its path only suggests how
 * far up the top is; the proof is getting there. False proves nothing.
 */
bool mount_plainly_holds(const struct fs_mount *mnt, int fd)
{
	static const char step[] = "../";
	size_t top_depth = depth_of(slice_from_string(mnt->exp->path)), depth;
	char path[PATH_MAX], *end = path;
	ssize_t len = fd_read_link(fd, path, sizeof(path));
	struct statx stx;

	depth = depth_of(slice_make(path, MAX(len, 0)));
	if (mnt->is_submount || depth < top_depth || depth - top_depth >= PATH_MAX / strlen(step))
		return false;
	for (*end = '\0'; depth > top_depth; depth--)
		end = stpcpy(end, step);
	return stat_at(fd, path, &stx) == 0 && stx.stx_mnt_id == mnt->mount_id &&
	       same_inode(mnt->top, fs_inode_id_of(&stx));
}

int mount_of_directory(struct fs_export *exp, int fd, enum fs_handle_form form,
		       struct fs_mount **mnt)
{
	struct fs_mount *root;
	int err = mount_of_root(exp, form, &root), mount_top = -1;

	if (err)
		return err;
	CRED_RAISED_SCOPE();
	err = climb(root, fd, &mount_top);
	if (!err && mount_top >= 0)
		err = mount_attach(exp, mount_top, true, form, mnt);
	else if (!err)
		*mnt = mount_get(root);
	if (mount_top >= 0)
		close(mount_top);
	mount_put(root);
	return err;
}

void mounts_drop_unused(struct fs_export *exp)
{
	LIST_HEAD(, fs_mount) unused = LIST_HEAD_INITIALIZER(unused);
	struct fs_mount *mnt;

	mutex_lock(&exp->mounts_mutex);
	LIST_FOREACH_SAFE(mnt, &exp->mounts, link) {
		if (mnt->refs == 1) {
			LIST_REMOVE(mnt, link);
			LIST_INSERT_HEAD(&unused, mnt, link);
		}
	}
	mutex_unlock(&exp->mounts_mutex);
	LIST_FOREACH_SAFE(mnt, &unused, link)
		mount_put(mnt);
}
