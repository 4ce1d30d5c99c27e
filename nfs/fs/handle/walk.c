/*
 * One walk of a mount, depth first, through no link or mount.
 *
 * A file escapes a walk only by leaving a directory that the walk has not finished, alone or with
 * an ancestor. That changes the directory's ctime, which is therefore read last.
 */
#include <dirent.h>

#include "nfs/fs/handle/hints.h"
#include "nfs/fs/private.h"
#include "rpc/util/log.h"

enum {
	MAX_DEPTH = 256,
	COARSEST_TIMESTAMP_S = 2,
};

struct scan {
	struct fs_mount *mnt;
	struct timespec began;
	bool disturbed;
	int err;
};

/* An entry, and the way to it from the top. */
struct step {
	const struct step *parent;
	unsigned int depth;
	struct hint hint;
};

static void scan_directory(struct scan *scan, int path_fd, const struct step *step);

/* A directory that the server may not enter is skipped. A shortage of resources ends the walk. */
static void note_error(struct scan *scan, const struct step *step, int err)
{
	if (is_transient(err))
		scan->err = err;
	else if (err && err != -ENOENT && err != -ESTALE && err != -EXDEV && err != -EACCES)
		log_limited(LOG_WARNING, "cannot search \"%s\" in %s for moved files: %s",
			    step->hint.name, scan->mnt->exp->path, strerror(-err));
}

static int examine(int fd, struct hint *hint)
{
	struct statx stx;
	int err = stat_at(fd, "", &stx);

	if (!err) {
		hint->id = fs_inode_id_of(&stx);
		hint->is_directory = S_ISDIR(stx.stx_mode);
	}
	return err;
}

static bool has_changed(const struct scan *scan, int fd)
{
	struct statx stx;

	if (stat_at(fd, "", &stx))
		return true;
	if (stx.stx_ctime.tv_nsec == 0)
		return stx.stx_ctime.tv_sec + COARSEST_TIMESTAMP_S > scan->began.tv_sec;
	return timestamp_ns(stx.stx_ctime) >=
	       scan->began.tv_sec * INT64_C(1000000000) + scan->began.tv_nsec;
}

static void offer(struct scan *scan, int fd, const struct step *found)
{
	for (const struct step *step = found; step->parent; step = step->parent)
		hint_note(scan->mnt->fs_id, &step->hint, HINT_NEEDED);
	note_error(scan, found, reconnect_offer(scan->mnt, fd, found->hint.id.ino));
}

static void visit(struct scan *scan, int dir_fd, const struct step *parent,
		  const struct dirent *entry)
{
	struct fs_mount *mnt = scan->mnt;
	struct step step = {
		.parent = parent,
		.depth = parent->depth + 1,
		.hint = { .id = { parent->hint.id.dev, entry->d_ino },
			  .parent = parent->hint.id,
			  .name = entry->d_name },
	};
	int fd, err;

	/* Most entries cost no system call, and no read of the inode. */
	if (mnt->lists_inodes && entry->d_type != DT_DIR && entry->d_type != DT_UNKNOWN &&
	    !reconnect_wants(mnt, entry->d_ino)) {
		hint_note(mnt->fs_id, &step.hint, HINT_SPECULATIVE);
		return;
	}
	fd = open_beneath(dir_fd, entry->d_name);
	err = fd < 0 ? fd : examine(fd, &step.hint);
	if (err == -ENOENT)
		reconnect_missed(mnt, entry->d_ino);
	note_error(scan, &step, err);
	if (!err && reconnect_wants(mnt, step.hint.id.ino))
		offer(scan, fd, &step);
	else if (!err)
		hint_note(mnt->fs_id, &step.hint, HINT_SPECULATIVE);
	if (!err && step.hint.is_directory)
		scan_directory(scan, fd, &step);
	if (fd >= 0)
		close(fd);
}

static void scan_directory(struct scan *scan, int path_fd, const struct step *step)
{
	int fd = step->depth > MAX_DEPTH ? -ENAMETOOLONG
					 : open_resolving(path_fd, ".", O_RDONLY | O_DIRECTORY, 0);
	DIR *dir = fd < 0 ? NULL : fdopendir(fd);

	if (!dir) {
		note_error(scan, step, fd < 0 ? fd : -errno);
		if (fd >= 0)
			close(fd);
		return;
	}
	while (!scan->err) {
		const struct dirent *entry;

		errno = 0;
		entry = readdir(dir);
		if (!entry) {
			note_error(scan, step, -errno);
			break;
		}
		if (export_is_letting_go(scan->mnt->exp))
			scan->err = -ESTALE;
		else if (!fs_name_is_dots(entry->d_name))
			visit(scan, fd, step, entry);
	}
	scan->disturbed = scan->disturbed || has_changed(scan, fd);
	closedir(dir);
}

int walk_mount(struct fs_mount *mnt, bool *disturbed)
{
	struct step top = { .hint = { .id = mnt->top, .name = "." } };
	struct scan scan = { .mnt = mnt };

	/* No timestamp is older than this clock. */
	clock_gettime(CLOCK_REALTIME_COARSE, &scan.began);
	might_block();
	scan_directory(&scan, mnt->fd, &top);
	*disturbed = scan.disturbed;
	return scan.err;
}
