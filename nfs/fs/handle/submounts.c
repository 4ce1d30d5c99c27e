/*
 * A mount's fs_id is known only by opening it, and an idle mount is closed so that it can be
 * unmounted. So each export remembers the path of every fs_id that it has seen. A path is a hint,
 * and is verified on each use.
 *
 * For an fs_id that has no path, one background scan opens every mount below the export. After
 * that the handle is known to be stale, with no further scan, until the mount table changes.
 */
#include <mntent.h>
#include <poll.h>
#include <stdio.h>

#include "nfs/fs/private.h"
#include "rpc/sched/thread.h"

#define MOUNT_TABLE "/proc/self/mounts"

enum {
	MAX_PATHS = 131072, /* Linux allows 100,000 mounts by default. */
	PATIENCE_MS = 2000,
};

struct submount {
	struct table_node node;
	uint32_t fs_id;
	uint64_t scan; /* The value of submounts.scans when it was last seen. */
	char path[];
};

static struct wait_reason wait_for_scan = { .name = "mount_search" };

uint64_t mount_table_generation(void)
{
	static struct mutex mutex = MUTEX_INIT(RANK_LEAF);
	static struct pollfd table = { .fd = -1, .events = POLLPRI };
	static uint64_t generation;
	uint64_t result;

	mutex_lock(&mutex);
	if (table.fd < 0)
		table.fd = open(MOUNT_TABLE, O_RDONLY | O_CLOEXEC);
	if (table.fd >= 0 && (poll(&table, 1, 0) != 0 || generation == 0))
		generation++;
	result = generation;
	mutex_unlock(&mutex);
	return result;
}

void submounts_init(struct submounts *submounts)
{
	*submounts = (struct submounts){ .mutex = MUTEX_INIT(RANK_EXPORT) };
	waitq_init(&submounts->this_scan, &wait_for_scan);
	waitq_init(&submounts->later_scan, &wait_for_scan);
}

static struct submount *find_locked(const struct submounts *submounts, uint32_t fs_id)
{
	return container_or_null(table_find(&submounts->paths, TABLE_KEY(fs_id)), struct submount,
				 node);
}

static void forget_locked(struct submounts *submounts, struct submount *submount)
{
	table_remove(&submounts->paths, &submount->node);
	free(submount);
}

static void forget_older_locked(struct submounts *submounts, uint64_t scan)
{
	TABLE_FOREACH(node, &submounts->paths) {
		struct submount *submount = container_of(node, struct submount, node);

		if (submount->scan < scan)
			forget_locked(submounts, submount);
	}
}

void submounts_fini(struct submounts *submounts)
{
	forget_older_locked(submounts, UINT64_MAX);
}

static int remember(struct submounts *submounts, uint32_t fs_id, const char *path)
{
	size_t size = strlen(path) + 1;
	struct submount *new = malloc(sizeof(*new) + size), *old;
	bool added;

	mutex_lock(&submounts->mutex);
	old = find_locked(submounts, fs_id);
	if (old)
		forget_locked(submounts, old);
	added = new && (submounts->scanning || table_count(&submounts->paths) < MAX_PATHS);
	if (added) {
		*new = (struct submount){ .fs_id = fs_id, .scan = submounts->scans };
		memcpy(new->path, path, size);
		added = table_add(&submounts->paths, &new->node, TABLE_KEY(new->fs_id));
	}
	if (!added) {
		submounts->complete = false;
		free(new);
	}
	mutex_unlock(&submounts->mutex);
	return added ? 0 : -ENOMEM;
}

static bool is_below(const char *path, const char *top)
{
	size_t len = strcmp(top, "/") == 0 ? 0 : strlen(top);

	return strncmp(path, top, len) == 0 && path[len] == '/' && path[len + 1];
}

void submounts_note(const struct fs_mount *mnt)
{
	char path[PATH_MAX];
	ssize_t len = fd_read_link(mnt->fd, path, sizeof(path) - 1);

	path[MAX(len, 0)] = '\0';
	if (is_below(path, mnt->exp->path))
		remember(&mnt->exp->submounts, mnt->fs_id, path);
}

/* A mount that cannot be served is left out. Only a shortage of resources is an error. */
static int scan_mount(void *context, const char *path)
{
	static const enum fs_handle_form forms[] = { FS_FORM_USUAL, FS_FORM_FIRST };
	struct fs_export *exp = context;
	bool depends_on_form = true;

	for (size_t i = 0; i < ARRAY_SIZE(forms) && depends_on_form; i++) {
		uint32_t fs_id = 0;
		int err = mount_probe(exp, path, forms[i], &fs_id, &depends_on_form)
				  ?: remember(&exp->submounts, fs_id, path);

		if (is_transient(err))
			return err;
	}
	return 0;
}

int mount_table_each_below(const char *top, int (*visit)(void *context, const char *path),
			   void *context)
{
	FILE *table = setmntent(MOUNT_TABLE, "re");
	char line[4 * PATH_MAX];
	struct mntent entry;
	int err = 0;

	if (!table)
		return -errno;
	while (!err && getmntent_r(table, &entry, line, sizeof(line))) {
		if (is_below(entry.mnt_dir, top) && strcmp(entry.mnt_type, "autofs") != 0)
			err = visit(context, entry.mnt_dir);
	}
	if (ferror(table))
		err = -EIO;
	endmntent(table);
	return err;
}

static void scan(void *arg)
{
	struct fs_export *exp = arg;
	struct submounts *submounts = &exp->submounts;
	int err = mount_table_each_below(exp->path, scan_mount, exp);

	mutex_lock(&submounts->mutex);
	if (!err)
		forget_older_locked(submounts, submounts->scans);
	submounts->scanning = false;
	submounts->complete = !err;
	waitq_wake_all(&submounts->this_scan, err ? -EAGAIN : -ESTALE);
	waitq_wake_all(&submounts->later_scan, 0);
	mutex_unlock(&submounts->mutex);
	exp->searches--;
	fs_export_put(exp);
}

static bool start_scan_locked(struct fs_export *exp, uint64_t generation)
{
	exp->searches++;
	if (rpc_run_in_background(scan, fs_export_get(exp))) {
		exp->searches--;
		fs_export_put(exp);
		return false;
	}
	reconnect_count_scan();
	exp->submounts.scans++;
	exp->submounts.generation = generation;
	exp->submounts.scanning = true;
	exp->submounts.complete = false;
	return true;
}

/* For an fs_id that has no path, or whose path has proved wrong. */
static int await_scan_locked(struct fs_export *exp, struct waiter *waiter)
{
	struct submounts *submounts = &exp->submounts;
	uint64_t generation = mount_table_generation();
	int outcome;

	if (!waiter || generation == 0)
		return -EAGAIN;
	outcome = waitq_take_result(&submounts->this_scan, waiter)
			  ?: waitq_take_result(&submounts->later_scan, waiter);
	if (outcome == -ESTALE || (submounts->complete && submounts->generation == generation))
		return -ESTALE;
	if (outcome || (!submounts->scanning && !start_scan_locked(exp, generation)))
		return -EAGAIN;
	return waitq_park(submounts->generation == generation ? &submounts->this_scan
							      : &submounts->later_scan,
			  waiter, PATIENCE_MS);
}

static int open_verified(struct fs_export *exp, const char *path, uint32_t fs_id,
			 enum fs_handle_form form, struct fs_mount **mnt)
{
	int err = mount_of_submount(exp, path, form, mnt);

	if (err)
		return is_transient(err) ? err : -ESTALE;
	if ((*mnt)->fs_id == fs_id)
		return 0;
	mount_put(*mnt);
	return -ESTALE;
}

int submounts_find(struct fs_export *exp, uint32_t fs_id, enum fs_handle_form form,
		   struct waiter *waiter, struct fs_mount **mnt)
{
	struct submounts *submounts = &exp->submounts;
	char tried[PATH_MAX] = "";
	struct submount *known;
	int err;

	mutex_lock(&submounts->mutex);
	while ((known = find_locked(submounts, fs_id)) && strcmp(known->path, tried) != 0) {
		snprintf(tried, sizeof(tried), "%s", known->path);
		mutex_unlock(&submounts->mutex);
		err = open_verified(exp, tried, fs_id, form, mnt);
		if (err != -ESTALE)
			return err;
		mutex_lock(&submounts->mutex);
	}
	/* The mount table does not signal that a directory above a mount has been renamed. */
	if (known) {
		forget_locked(submounts, known);
		submounts->complete = false;
	}
	err = await_scan_locked(exp, waiter);
	mutex_unlock(&submounts->mutex);
	return err;
}
