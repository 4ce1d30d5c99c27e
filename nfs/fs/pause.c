#include "nfs/fs/pause.h"

#include <sys/socket.h>

#include "nfs/fs/delegation.h"
#include "nfs/fs/local_changes.h"
#include "nfs/fs/private.h"

enum {
	POLL_US = 10000,

	/* A look at the references is not atomic, so one that finds them at rest is repeated. */
	QUIET_LOOKS = 2,
};

struct fs_pause {
	LIST_ENTRY(fs_pause) link;
	char *path;
	bool was_drained, was_mount_point;

	/* Pinned: each export's root, by which its disk is known again, and what clients hold. */
	struct fs_node **nodes;
	size_t nnodes, capacity;
	bool has_clients_nodes;

	size_t nexports;
	struct fs_export *exports[];
};

static struct mutex mutex = MUTEX_INIT(RANK_EXPORT_TABLE);
static LIST_HEAD(, fs_pause) pauses;
static atomic_uint pause_count;

bool fs_any_paused(void)
{
	return pause_count > 0;
}

bool fs_path_is_paused(const char *path)
{
	const struct fs_pause *pause;
	bool found = false;

	mutex_lock(&mutex);
	LIST_FOREACH(pause, &pauses, link)
		found |= strcmp(pause->path, path) == 0;
	mutex_unlock(&mutex);
	return found;
}

const char *fs_pause_path(const struct fs_pause *pause)
{
	return pause->path;
}

void fs_pause_each(void (*visit)(void *context, struct fs_pause *pause), void *context)
{
	struct fs_pause *pause;

	mutex_lock(&mutex);
	LIST_FOREACH(pause, &pauses, link)
		visit(context, pause);
	mutex_unlock(&mutex);
}

struct fs_pause *fs_export_pause(const struct fs_export *exp)
{
	return exp->pause;
}

bool fs_export_is_shut(const struct fs_export *exp)
{
	return exp->shut;
}

bool fs_pause_has_open(const struct fs_pause *pause, const struct fs_node *node)
{
	return node->info.exp->pause == pause && !node->is_closed;
}

bool fs_node_is_withdrawn(const struct fs_node *node)
{
	return node->info.exp->retired || node->is_lost;
}

struct fs_pause *fs_pause_begin(const char *path, struct fs_export *const *exports, size_t count)
{
	struct fs_pause *pause = calloc(1, sizeof(*pause) + count * sizeof(struct fs_export *));

	if (!pause || !(pause->path = strdup(path))) {
		free(pause);
		return NULL;
	}
	for (; pause->nexports < count; pause->nexports++) {
		pause->exports[pause->nexports] = fs_export_get(exports[pause->nexports]);
		exports[pause->nexports]->pause = pause;
	}
	mutex_lock(&mutex);
	LIST_INSERT_HEAD(&pauses, pause, link);
	pause_count++;
	mutex_unlock(&mutex);
	return pause;
}

static void set_closing(const struct fs_pause *pause, bool closing)
{
	for (size_t i = 0; i < pause->nexports; i++)
		pause->exports[i]->closing = closing;
}

/* One pass over the open nodes of a pause. */
struct pass {
	struct fs_pause *pause;
	int (*visit)(struct fs_pause *pause, struct fs_node *node);
	size_t count;
	int err; /* the first, but any other counts for more than -EBUSY */
};

static void pass_inode(struct fs_inode *inode, void *arg)
{
	struct pass *pass = arg;

	INODE_FOREACH_NODE(node, inode) {
		int err;

		if (!fs_pause_has_open(pass->pause, node))
			continue;
		pass->count++;
		err = pass->visit(pass->pause, node);
		if (err && (!pass->err || pass->err == -EBUSY))
			pass->err = err;
	}
}

static int run_pass(struct pass *pass)
{
	return fs_inode_for_each(pass_inode, pass) ?: pass->err;
}

/* Repeats @look for as long as it gives -EBUSY. */
static int await_quiet(struct fs_pause *pause, int (*look)(struct fs_pause *), int64_t deadline)
{
	for (unsigned int quiet = 0; quiet < QUIET_LOOKS; usleep(POLL_US)) {
		int err = look(pause);

		if (err && err != -EBUSY)
			return err;
		quiet = err ? 0 : quiet + 1;
		if (err && clock_ms() >= deadline)
			return -ETIMEDOUT;
	}
	return 0;
}

static int recall_node(struct fs_pause *pause, struct fs_node *node)
{
	if (!node->info.inode->delegated)
		return 0;
	delegations_recall_all(node->info.inode);
	return -EBUSY;
}

static int recall(struct fs_pause *pause)
{
	return run_pass(&(struct pass){ .pause = pause, .visit = recall_node });
}

int fs_pause_shut(struct fs_pause *pause, int64_t deadline)
{
	int err = await_quiet(pause, recall, deadline);

	for (size_t i = 0; i < pause->nexports && !err; i++)
		pause->exports[i]->shut = true;
	return err;
}

static int keep(struct fs_pause *pause, struct fs_node *node)
{
	if (pause->nnodes == pause->capacity) {
		size_t capacity = 2 * pause->capacity + pause->nexports;
		struct fs_node **nodes =
			reallocarray(pause->nodes, capacity, sizeof(struct fs_node *));

		if (!nodes)
			return -ENOMEM;
		pause->nodes = nodes;
		pause->capacity = capacity;
	}
	pause->nodes[pause->nnodes++] = fs_node_pin(node);
	return 0;
}

/* An export whose directory is missing has nothing to be known again by. */
static int keep_roots(struct fs_pause *pause)
{
	pause->was_mount_point = fs_is_mount_point(pause->path);
	for (size_t i = 0; i < pause->nexports; i++) {
		struct fs_node *root = NULL;
		int err = fs_root(pause->exports[i], FS_FORM_USUAL, &root) ?: keep(pause, root);

		fs_node_put(root);
		if (is_transient(err))
			return err;
	}
	return 0;
}

/* -EBUSY if @node is in use. The pass itself has one reference. */
static int settle_node(struct fs_pause *pause, struct fs_node *node)
{
	struct statx stx;

	if (node->refs != node->pins + 1 || node->pins == 0 || node->info.inode->delegated)
		return -EBUSY;
	if (node->info.type != S_IFREG)
		return 0;
	if (stat_at(node->fd, "", &stx) == 0 && stx.stx_nlink == 0)
		return -ETXTBSY;
	if (node->write_fd < 0)
		return 0;
	unstable_sync(node);
	node_close_write_fd(node);
	return -EBUSY;
}

/* The references to the mounts of @exp, apart from its list's own. */
static size_t count_mount_users(struct fs_export *exp)
{
	const struct fs_mount *mnt;
	size_t users = 0;

	mutex_lock(&exp->mounts_mutex);
	LIST_FOREACH(mnt, &exp->mounts, link)
		users += mnt->refs - 1;
	mutex_unlock(&exp->mounts_mutex);
	return users;
}

/* -EBUSY unless the only users of the mounts are pinned nodes that are at rest. */
static int settle(struct fs_pause *pause)
{
	struct pass pass = { .pause = pause, .visit = settle_node };
	int err = run_pass(&pass);
	size_t users = 0;

	for (size_t i = 0; i < pause->nexports && !err; i++) {
		struct fs_export *exp = pause->exports[i];

		if (exp->attaching || exp->searches || exp->sweeper.running)
			return -EBUSY;
		users += count_mount_users(exp);
	}
	return err ?: users == pass.count ? 0 : -EBUSY;
}

int fs_pause_drain(struct fs_pause *pause, int64_t deadline)
{
	int err = cred_assume_server() ?: pause->was_drained ? 0 : keep_roots(pause);

	if (err)
		return err;
	pause->was_drained = true;
	set_closing(pause, true);
	fdcache_drop_retired();
	return await_quiet(pause, settle, deadline);
}

/* Notes where the mount of @node is, while its descriptor can still tell. */
static int note_mount_path(const struct fs_node *node)
{
	char path[PATH_MAX] = "";
	int len;

	if (!node->mnt->is_submount || node->is_closed)
		return 0;
	len = errno_unless(fd_read_link(node->mnt->fd, path, sizeof(path) - 1));
	if (len < 0)
		return len;
	free(node->mnt->paused_path);
	node->mnt->paused_path = strdup(path);
	return node->mnt->paused_path ? 0 : -ENOMEM;
}

static void close_node(struct fs_node *node, int placeholder)
{
	struct fs_inode *inode = node->info.inode;
	const struct fs_node *each;
	bool any_open = false;

	local_changes_unwatch(node);
	node->watch = NULL;
	node->is_closed = true;
	dup3(placeholder, node->fd, O_CLOEXEC);
	if (node->read_fd >= 0)
		dup3(placeholder, node->read_fd, O_CLOEXEC);
	read_fds_free(atomic_exchange(&node->read_fds, NULL));

	mutex_lock(&inode->mutex);
	LIST_FOREACH(each, &inode->nodes, in_inode)
		any_open |= !each->is_closed;
	mutex_unlock(&inode->mutex);
	/* Another disk may get this one's device number. */
	if (!any_open)
		inode_detach(inode);
}

/* A mount lives on, outside the list, for as long as a node refers to it. */
static void close_mounts(struct fs_export *exp, int placeholder)
{
	struct fs_mount *mnt;

	mutex_lock(&exp->mounts_mutex);
	while ((mnt = LIST_FIRST(&exp->mounts))) {
		LIST_REMOVE(mnt, link);
		mutex_unlock(&exp->mounts_mutex);
		mnt->locked_byte = 0;
		dup3(placeholder, mnt->fd, O_CLOEXEC);
		mount_put(mnt);
		mutex_lock(&exp->mounts_mutex);
	}
	mutex_unlock(&exp->mounts_mutex);
}

/* The placeholder is a socket, which can be neither read nor opened again through /proc. */
int fs_pause_close(struct fs_pause *pause)
{
	int err = pause->has_clients_nodes
			  ? 0
			  : run_pass(&(struct pass){ .pause = pause, .visit = keep });
	int placeholder;

	for (size_t i = 0; i < pause->nnodes && !err; i++)
		err = note_mount_path(pause->nodes[i]);
	placeholder = err ?: errno_unless(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
	if (placeholder < 0)
		return placeholder;
	pause->has_clients_nodes = true;
	for (size_t i = 0; i < pause->nnodes; i++)
		close_node(pause->nodes[i], placeholder);
	for (size_t i = 0; i < pause->nexports; i++)
		close_mounts(pause->exports[i], placeholder);
	close(placeholder);
	return 0;
}

static int reopen_mount(const struct fs_node *node, struct fs_mount **mnt)
{
	const struct fs_mount *old = node->mnt;
	int err = old->is_submount
			  ? mount_of_submount(old->exp, old->paused_path, fs_form(node), mnt)
			  : mount_of_root(old->exp, fs_form(node), mnt);

	if (err)
		return is_transient(err) ? err : -ENODEV;
	if ((*mnt)->fs_id == old->fs_id)
		return 0;
	mount_put(*mnt);
	return -ENODEV;
}

static int recache(struct fs_pause *pause, struct fs_node *node)
{
	if (node->pins > 0 && !node->cached)
		fs_node_put(fdcache_add(fs_node_get(node)));
	return 0;
}

/* Gives @node the file, the mount and the device number of @fresh. */
static int transplant(struct fs_node *node, struct fs_node *fresh)
{
	struct fs_mount *old = node->mnt;
	int read_fd = node->read_fd < 0 ? 0 : node_read_fd(fresh);
	int err = MIN(read_fd, 0) ?: inode_attach(node->info.inode, fresh->info.id);

	if (err)
		return err;
	dup3(fresh->fd, node->fd, O_CLOEXEC);
	if (node->read_fd >= 0)
		dup3(read_fd, node->read_fd, O_CLOEXEC);
	node->info.id.dev = fresh->info.id.dev;
	node->mnt = mount_get(fresh->mnt);
	node->is_closed = false;
	mount_put(old);
	return 0;
}

static int reopen_node(struct fs_pause *pause, struct fs_node *node)
{
	struct fs_node *fresh;
	struct fs_mount *mnt;
	int err = reopen_mount(node, &mnt);

	if (err)
		return err;
	err = fs_resolve(mnt->exp, fs_handle_bytes(&node->info.handle), true, NULL, &fresh);
	mount_put(mnt);
	if (err)
		return err;
	fdcache_forget(fresh);
	err = cred_assume_server() ?: transplant(node, fresh);
	node_put_now(fresh);
	return err ?: recache(pause, node);
}

int fs_pause_reopen(struct fs_pause *pause, bool force, int64_t deadline, size_t *lost)
{
	*lost = 0;
	if (!force && pause->was_mount_point && !fs_is_mount_point(pause->path))
		return -ENODEV;
	set_closing(pause, false);
	for (size_t i = 0; i < pause->nnodes; i++) {
		struct fs_node *node = pause->nodes[i];
		int err;

		if (!node->is_closed || node->info.exp->retired)
			continue;
		/* Without kernel handles, a file may have to be searched for. */
		while ((err = reopen_node(pause, node)) == -EAGAIN && clock_ms() < deadline)
			usleep(POLL_US);
		if (err && err != -ESTALE && !(err == -ENODEV && force))
			return err;
		*lost += err && node->info.type == S_IFREG;
	}
	return 0;
}

void fs_pause_withdraw_closed(struct fs_pause *pause)
{
	for (size_t i = 0; i < pause->nnodes; i++)
		pause->nodes[i]->is_lost = pause->nodes[i]->is_closed;
}

void fs_pause_end(struct fs_pause *pause)
{
	set_closing(pause, false);
	/* Only the cache leads to an open file that has no name. */
	run_pass(&(struct pass){ .pause = pause, .visit = recache });
	for (size_t i = 0; i < pause->nnodes; i++)
		fs_node_unpin(pause->nodes[i]);
	for (size_t i = 0; i < pause->nexports; i++) {
		pause->exports[i]->shut = false;
		pause->exports[i]->pause = NULL;
		fs_export_put(pause->exports[i]);
	}
	mutex_lock(&mutex);
	LIST_REMOVE(pause, link);
	pause_count--;
	mutex_unlock(&mutex);
	free(pause->nodes);
	free(pause->path);
	free(pause);
}
