#include "nfs/common/awaited.h"

#include <stdlib.h>

#include "nfs/exports/probe.h"
#include "rpc/sched/thread.h"
#include "rpc/util/log.h"
#include "rpc/util/mutex.h"
#include "rpc/util/table.h"
#include "rpc/util/timer.h"

enum {
	POLL_MS = 1000,
};

struct awaited {
	struct table_node node;
	unsigned int survey;	 /* the last that had begun when it was found missing */
	const char *mount_point; /* NULL if the directory is what is missing */
	char path[];
};

static struct mutex mutex = MUTEX_INIT(RANK_EXPORT_TABLE);
static struct table list;
static unsigned int surveys;
static atomic_uint count;
static atomic_bool ever, polling;
static void (*tell_wait)(void), (*tell_change)(void);

void nfs_awaited_watch(void (*on_change)(void))
{
	tell_change = on_change;
}

bool nfs_awaited_ever(void)
{
	return ever;
}

unsigned int nfs_awaited_count(void)
{
	return count;
}

void nfs_awaited_each(void (*visit)(void *context, const char *path, const char *mount_point),
		      void *context)
{
	mutex_lock(&mutex);
	TABLE_FOREACH(node, &list) {
		const struct awaited *awaited = container_of(node, struct awaited, node);

		visit(context, awaited->path, awaited->mount_point);
	}
	mutex_unlock(&mutex);
}

static void announce_change(void)
{
	if (tell_change)
		tell_change();
}

static struct awaited *find(const char *path)
{
	return container_or_null(table_find(&list, slice_from_string(path)), struct awaited, node);
}

static void forget(struct awaited *awaited)
{
	table_remove(&list, &awaited->node);
	count--;
	free(awaited);
}

static struct awaited *insert(const char *path, const char *mount_point)
{
	size_t size = strlen(path) + 1;
	struct awaited *awaited =
		calloc(1, sizeof(*awaited) + size + strlen(mount_point ?: "") + 1);

	if (!awaited)
		return NULL;
	memcpy(awaited->path, path, size);
	if (mount_point)
		awaited->mount_point =
			memcpy(awaited->path + size, mount_point, strlen(mount_point) + 1);
	if (!table_add(&list, &awaited->node, slice_from_string(awaited->path))) {
		free(awaited);
		return NULL;
	}
	count++;
	return awaited;
}

static void add(const char *path, const char *mount_point)
{
	struct awaited *awaited;
	bool is_new;

	ever = true;
	mutex_lock(&mutex);
	awaited = find(path);
	if (awaited && awaited->survey != surveys) {
		/* A reload may have changed what it waits for. */
		forget(awaited);
		awaited = NULL;
	}
	is_new = !awaited && (awaited = insert(path, mount_point));
	if (is_new)
		awaited->survey = surveys;
	mutex_unlock(&mutex);
	if (!is_new)
		return;
	if (mount_point)
		log_warn("%s is awaited: nothing is mounted on %s; clients that use it wait", path,
			 mount_point);
	else
		log_warn("%s is awaited: the directory is missing; clients that use it wait", path);
	announce_change();
}

void nfs_awaited_note(const char *path, const char *mount_point)
{
	tell_wait();
	add(path, mount_point);
}

/* A file system that does not answer is there all the same. */
static bool is_missing(const char *path, const char *mount_point)
{
	struct path_probe probe;
	int err = path_probe(mount_point ?: path, &probe);

	if (err)
		return err == -ENOENT || err == -ENOTDIR;
	return mount_point && !probe.is_mount_point;
}

static void survey_export(const struct export_config *config)
{
	bool is_local = false;

	for (unsigned int i = 0; i < config->nentries; i++) {
		const struct export_entry *entry = &config->entries[i];
		const char *mount_point = export_entry_mount_point(config, entry);

		is_local |= !entry->refer;
		if (!entry->refer && entry->mountpoint && is_missing(config->path, mount_point)) {
			add(config->path, mount_point);
			return;
		}
	}
	if (is_local && is_missing(config->path, NULL))
		add(config->path, NULL);
}

void nfs_awaited_survey(const struct exports_table *table)
{
	mutex_lock(&mutex);
	surveys++;
	mutex_unlock(&mutex);
	for (size_t i = 0; i < table->count; i++)
		survey_export(&table->exports[i]);

	mutex_lock(&mutex);
	TABLE_FOREACH(node, &list) {
		struct awaited *awaited = container_of(node, struct awaited, node);

		if (awaited->survey != surveys)
			forget(awaited);
	}
	mutex_unlock(&mutex);
}

static void note_arrival(const char *path)
{
	struct awaited *awaited;
	bool listed;

	mutex_lock(&mutex);
	awaited = find(path);
	listed = awaited;
	if (listed)
		forget(awaited);
	mutex_unlock(&mutex);
	if (!listed)
		return;
	log_info("%s is no longer awaited", path);
	announce_change();
}

static void write_pair(void *out, const char *path, const char *mount_point)
{
	fprintf(out, "%s%c%s%c", path, '\0', mount_point ?: "", '\0');
}

/* Works on a copy of the list, since a probe may wait. */
static void *poll_all(void *unused)
{
	char *pairs = NULL;
	size_t len = 0;
	FILE *out = open_memstream(&pairs, &len);
	bool copied = false;

	if (out) {
		nfs_awaited_each(write_pair, out);
		copied = !ferror(out);
		copied &= fclose(out) == 0 && pairs;
	}
	for (const char *path = pairs; copied && path < pairs + len;) {
		const char *mount_point = path + strlen(path) + 1;

		if (!is_missing(path, *mount_point ? mount_point : NULL))
			note_arrival(path);
		path = mount_point + strlen(mount_point) + 1;
	}
	free(pairs);
	polling = false;
	return NULL;
}

/* A thread that the main thread starts has the daemon's own credentials, as a probe needs. */
static void on_timer(evutil_socket_t fd, short events, void *unused)
{
	if (count > 0 && !atomic_exchange(&polling, true) && thread_spawn(poll_all, NULL))
		polling = false;
}

int nfs_awaited_start(void (*on_wait)(void))
{
	tell_wait = on_wait;
	return rpc_timer_every(POLL_MS, on_timer, NULL);
}
