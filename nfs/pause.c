#include "nfs/pause.h"

#include <syslog.h>

#include "nfs/common/export_set.h"
#include "nfs/exports/probe.h"
#include "nfs/fs/path.h"
#include "nfs/state/grace.h"
#include "nfs/state/lock/lock.h"

enum {
	PATIENCE_MS = 30000,
};

static bool has_crossmnt(const struct export_config *config)
{
	for (unsigned int i = 0; i < config->nentries; i++) {
		if (config->entries[i].crossmnt)
			return true;
	}
	return false;
}

/* The length of the path of the nearest mount point at or above @path. */
static size_t mount_point_length(const char *path)
{
	struct path_probe probe;
	char above[2 * PATH_MAX];

	snprintf(above, sizeof(above), "%s", path);
	while (above[0] && (path_probe(above, &probe) || !probe.is_mount_point))
		*strrchr(above, '/') = '\0';
	return strlen(above);
}

/* An export above @path counts if it has the same disk, or crosses onto it. */
static bool leads_to(const struct nfs_export *exp, const char *path, size_t mount_point_len)
{
	const struct export_config *config = exp->config;

	if (nfs_export_is_closed(exp))
		return false;
	if (path_is_within(config->path, path))
		return true;
	return path_is_within(path, config->path) &&
	       (exp->pseudo->path.len >= mount_point_len || has_crossmnt(config));
}

/* Fills @chosen, and returns how many there are; or 0, having reported why. */
static size_t choose(const char *path, struct fs_export **chosen, const struct reporter *reporter)
{
	size_t count = 0, mount_point_len = mount_point_length(path);

	for (const struct nfs_export *exp = nfs_exports_first(); exp; exp = exp->next) {
		if (!leads_to(exp, path, mount_point_len))
			continue;
		if (fs_export_pause(exp->fs))
			return report(reporter, LOG_ERR, "%s is already paused, as part of %s",
				      exp->config->path, fs_pause_path(fs_export_pause(exp->fs)));
		chosen[count++] = exp->fs;
	}
	if (count == 0)
		report(reporter, LOG_ERR, "no export leads to %s; see 'rnfsctl exportfs'", path);
	return count;
}

struct fs_pause *nfs_pause_begin(const char *path,
				 void (*on_export)(void *context, const char *path), void *context,
				 const struct reporter *reporter)
{
	struct fs_pause *pause = NULL;
	struct fs_export **chosen;
	size_t count = 1;

	if (grace_active()) {
		report(reporter, LOG_ERR,
		       "clients are still reclaiming their locks; try again in %u s",
		       grace_seconds_to_deadline());
		return NULL;
	}
	for (const struct nfs_export *exp = nfs_exports_first(); exp; exp = exp->next)
		count++;
	chosen = calloc(count, sizeof(struct fs_export *));
	if (chosen)
		count = choose(path, chosen, reporter);
	if (chosen && count)
		pause = fs_pause_begin(path, chosen, count);
	free(chosen);
	if (count && !pause)
		report(reporter, LOG_ERR, "cannot pause %s: %s", path, strerror(ENOMEM));
	for (const struct nfs_export *exp = nfs_exports_first(); pause && exp; exp = exp->next) {
		if (fs_export_pause(exp->fs) == pause && exp == exp->pseudo->exp)
			on_export(context, exp->config->path);
	}
	return pause;
}

static int close_all(struct fs_pause *pause)
{
	return fs_pause_drain(pause, clock_ms() + PATIENCE_MS) ?: lock_pause(pause)
								  ?: fs_pause_close(pause);
}

static void end(struct fs_pause *pause)
{
	fs_pause_end(pause);
	lock_review_all();
}

static const char *why_not_closed(int err)
{
	if (err == -ETXTBSY)
		return "a client holds a removed file open, whose data would be lost; see "
		       "'rnfsctl opens'";
	if (err == -ETIMEDOUT)
		return "calls, syncs or recalls on it have not finished in 30 s";
	return strerror(-err);
}

bool nfs_pause_close(struct fs_pause *pause, const struct reporter *reporter)
{
	struct fs_node *failed;
	int err = fs_pause_shut(pause, clock_ms() + PATIENCE_MS);

	if (!err) {
		nfs_exports_tell_paused();
		err = close_all(pause);
	}
	if (!err)
		return true;
	report(reporter, LOG_ERR, "%s is not paused: %s", fs_pause_path(pause),
	       why_not_closed(err));
	if (lock_resume(pause, &failed))
		report(reporter, LOG_ERR, "some clients' locks no longer exclude local processes");
	fs_node_put(failed);
	end(pause);
	return false;
}

static bool reopen_files(struct fs_pause *pause, bool force, size_t *lost,
			 const struct reporter *reporter)
{
	int err = fs_pause_reopen(pause, force, clock_ms() + PATIENCE_MS, lost);

	if (err == -ENODEV)
		return report(reporter, LOG_ERR,
			      "%s stays paused: the file system that it had is not there; mount "
			      "it, or add --force to serve what is there and make the clients' "
			      "handles stale",
			      fs_pause_path(pause));
	return !err || report(reporter, LOG_ERR, "%s stays paused: %s", fs_pause_path(pause),
			      strerror(-err));
}

static bool retake_locks(struct fs_pause *pause, const struct reporter *reporter)
{
	char path[PATH_MAX] = "a file";
	struct fs_node *failed;
	int err = lock_resume(pause, &failed);

	if (failed)
		fs_node_path(failed, path);
	fs_node_put(failed);
	return !err || report(reporter, LOG_ERR,
			      "%s stays paused: cannot restore a client's lock on %s: %s",
			      fs_pause_path(pause), path,
			      err == -EBUSY ? "a local process has taken it; see lslocks(8)"
					    : strerror(-err));
}

bool nfs_resume(struct fs_pause *pause, bool force, const struct reporter *reporter)
{
	size_t lost;
	int err;

	if (!reopen_files(pause, force, &lost, reporter) || !retake_locks(pause, reporter)) {
		err = close_all(pause);
		if (err)
			report(reporter, LOG_ERR, "some of its files are open again: %s",
			       why_not_closed(err));
		return false;
	}
	fs_pause_withdraw_closed(pause);
	if (lost) {
		report(reporter, LOG_WARNING,
		       "%zu file%s that clients had open or locked %s gone, and stale for them",
		       lost, lost == 1 ? "" : "s", lost == 1 ? "is" : "are");
		nfs_exports_release_withdrawn();
	}
	end(pause);
	return true;
}
