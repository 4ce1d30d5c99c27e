/* Removing, renaming and linking. */
#include <stdio.h>

#include "nfs/fs/delegation.h"
#include "nfs/fs/name_use.h"
#include "nfs/fs/private.h"

/* What a name led to just before it is changed. */
struct named {
	struct fs_node *dir;
	const char *name;
	struct fs_inode *inode; /* a reference, or NULL if the name led nowhere */
	struct statx stx;
	struct name_use use;

	/* For the keeper, or a locator that hears of removals, if this is the file's last name. */
	struct fs_node *node;	  /* held, to see whether the file has gone */
	struct fs_node_info info; /* in its stead, where the file may not be held */
	bool is_to_be_kept;
};

static const struct fs_removal_keeper *removal_keeper;

void fs_keep_removals(const struct fs_removal_keeper *keeper)
{
	removal_keeper = keeper;
}

/* named_fini() must follow, even if this fails. */
static int named_init(struct named *named, const struct fs_caller *caller, struct fs_node *dir,
		      const char *name)
{
	int err = dir->info.type == S_IFDIR ? caller_assume(caller, dir, 0) : -ENOTDIR;

	*named = (struct named){ .dir = dir, .name = name, .use = name_use_begin(dir, name) };
	if (err)
		return err;
	/* The change hook must know the file, so only a name that is missing can do without one. */
	err = stat_at(dir->fd, name, &named->stx);
	if (err)
		return err == -ENOENT ? 0 : err;
	named->inode = fs_inode_obtain(fs_inode_id_of(&named->stx));
	return named->inode ? 0 : -ENOMEM;
}

/* @arrival is the file that may have been given the name, or NULL. */
static void named_fini(struct named *named, struct fs_inode *arrival)
{
	if (name_use_end(named->use))
		delegations_recall_all(arrival);
	fs_inode_put(named->inode);
}

static bool is_last_name(const struct named *named)
{
	return named->inode && (named->stx.stx_nlink <= 1 || S_ISDIR(named->stx.stx_mode)) &&
	       !fs_name_is_dots(named->name);
}

/* The file is opened if need be: a locator that hears of its removal is spared a search. */
static void identify(struct named *named)
{
	struct fs_mount *mnt = named->dir->mnt;
	struct statx stx;

	named->node = fdcache_find_inode(mnt, named->inode->id);
	if (!named->node && lookup_open_child(named->dir, named->name, &named->node, &stx))
		return;
	if (mnt->is_local)
		return;
	named->info = named->node->info;
	node_put_now(named->node);
	named->node = NULL;
}

/*
 * Closes the idle nodes of a file that is about to lose a name. NFS and FUSE would otherwise keep
 * it under a hidden name, and so its directory could not be removed. A local file system only
 * forgets sooner that the name is gone, which is not worth a sync.
 */
static void begin_removal(struct named *named)
{
	const struct fs_mount *mnt = named->dir->mnt;

	named->is_to_be_kept = removal_keeper && mnt->is_local && is_last_name(named) &&
			       S_ISREG(named->stx.stx_mode) && !named->inode->is_new &&
			       removal_keeper->is_wanted();
	if (named->is_to_be_kept || (is_last_name(named) && mnt->locator->removed))
		identify(named);
	if (!named->inode || (mnt->is_local && !is_last_name(named)))
		return;
	INODE_FOREACH_NODE(node, named->inode) {
		if (!mnt->is_local)
			unstable_sync(node);
		fdcache_forget_unused(node);
	}
}

/* Closes the nodes that remain of a removed file, so that its space is freed now. */
static void end_removal(struct named *named, bool removed)
{
	const struct fs_mount *mnt = named->dir->mnt;

	if (removed && named->is_to_be_kept && named->node)
		removal_keeper->keep(named->node);
	if (removed && named->info.exp)
		mnt->locator->removed(mnt, &named->info);
	if (removed && is_last_name(named)) {
		INODE_FOREACH_NODE(node, named->inode)
			node_check_removed(node);
	}
	node_put_now(named->node);
}

static int remove_named(const struct fs_caller *caller, struct named *victim, bool is_directory)
{
	const struct change change = {
		.op = CHANGE_REMOVE,
		.caller = caller,
		.inode = victim->inode,
		.from = { victim->dir, victim->name },
	};
	int err = change_begin(&change);

	if (err)
		return err;
	begin_removal(victim);
	err = CHANGE_CALL(&change,
			  unlinkat(victim->dir->fd, victim->name, is_directory ? AT_REMOVEDIR : 0));
	change_end(&change, !err, err);
	end_removal(victim, !err);
	return err;
}

int fs_remove(const struct fs_caller *caller, struct fs_node *dir, const char *name,
	      enum fs_remove_kind kind)
{
	struct named victim;
	int err = named_init(&victim, caller, dir, name);

	if (kind == FS_REMOVE_ANY && victim.inode && S_ISDIR(victim.stx.stx_mode))
		kind = FS_REMOVE_DIR;
	err = err ?: remove_named(caller, &victim, kind == FS_REMOVE_DIR);
	named_fini(&victim, NULL);
	return err ?: commit_if_asked(caller, dir);
}

static int rename_named(const struct fs_caller *caller, struct named *from, struct named *to)
{
	const struct change change = {
		.op = CHANGE_RENAME,
		.caller = caller,
		.inode = from->inode,
		.from = { from->dir, from->name },
		.to = { to->dir, to->name },
		.replaced = to->inode,
	};
	int err = change_begin(&change);
	bool changed;

	if (err)
		return err;
	begin_removal(to);
	err = CHANGE_CALL(&change, renameat(from->dir->fd, from->name, to->dir->fd, to->name));

	/* Between two names of one file, nothing happens. */
	changed = !err && !(from->inode && from->inode == to->inode);
	if (changed && from->inode)
		note_name(to->dir, to->name, &from->stx, NULL);
	change_end(&change, changed, err);
	end_removal(to, changed);
	return changed ? commit_both_if_asked(caller, to->dir, from->dir) : err;
}

int fs_rename(const struct fs_caller *caller, struct fs_node *from_dir, const char *from_name,
	      struct fs_node *to_dir, const char *to_name)
{
	struct named from, to;
	int err;

	if (from_dir->info.type != S_IFDIR || to_dir->info.type != S_IFDIR)
		return -ENOTDIR;
	if (from_dir->info.exp != to_dir->info.exp)
		return -EXDEV;
	if (fs_name_is_dots(from_name) || fs_name_is_dots(to_name))
		return -EINVAL;
	err = named_init(&from, caller, from_dir, from_name);
	if (!err) {
		err = named_init(&to, caller, to_dir, to_name) ?: rename_named(caller, &from, &to);
		named_fini(&to, from.inode);
	}
	named_fini(&from, NULL);
	return err;
}

int fs_link(const struct fs_caller *caller, struct fs_node *node, struct fs_node *dir,
	    const char *name)
{
	struct change change = change_of_node(CHANGE_LINK, caller, node);
	struct name_use use;
	struct statx stx;
	int err;

	if (dir->info.type != S_IFDIR)
		return -ENOTDIR;
	if (node->info.exp != dir->info.exp)
		return -EXDEV;
	if (node->info.type == S_IFDIR)
		return -EISDIR;
	change.to = (struct change_name){ dir, name };
	err = change_begin(&change);
	if (err)
		return err;
	use = name_use_begin(dir, name);
	err = CHANGE_CALL(&change, linkat(AT_FDCWD, fd_path(node->fd).text, dir->fd, name,
					  AT_SYMLINK_FOLLOW));
	if (name_use_end(use))
		delegations_recall_all(change.inode);
	change_end(&change, !err, err);
	if (err)
		return err == -ENOENT ? -ESTALE : err;
	/* The usual next step is to remove the old name. */
	if (is_found_by_name(dir) && stat_at(node->fd, "", &stx) == 0)
		note_name(dir, name, &stx, &node->info.handle);
	/* What cannot be opened is synced with its directory. */
	return node->info.type == S_IFREG ? commit_both_if_asked(caller, node, dir)
					  : commit_if_asked(caller, dir);
}
