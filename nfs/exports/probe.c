#include "nfs/exports/probe.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "nfs/exports/timed_call.h"
#include "rpc/util/table.h"

enum {
	START_TIMEOUT_MS = 30000,
	SERVING_TIMEOUT_MS = 1000,
	MAX_HALVINGS = 5, /* of the time-out: one for each path that is hanging already */
	MAX_LINKS = 40,
};

/* A path that has a symbolic link in it, or that is being probed. */
struct known_path {
	struct table_node node;
	char *real; /* as last seen, or NULL if that was the path itself */
	unsigned int running, overdue;
	char path[];
};

struct slow_probe {
	struct timed_call call;
	struct known_path *known;
	bool overdue;
	int err;
	struct path_probe result;
};

static struct mutex known_mutex = MUTEX_INIT(RANK_LEAF);
static struct table known_paths;
static unsigned int overdue_probes;
static atomic_int timeout_ms = START_TIMEOUT_MS;

void path_probe_hurry(void)
{
	timeout_ms = SERVING_TIMEOUT_MS;
}

const char *path_probe_strerror(int err)
{
	return err == -ETIMEDOUT ? "its file system does not answer" : strerror(-err);
}

void path_append_tidily(char *path, const char *rest)
{
	char *end = strcmp(path, "/") == 0 ? path : path + strlen(path);

	while (*(rest += strspn(rest, "/"))) {
		size_t len = strcspn(rest, "/");

		if (len == 2 && memcmp(rest, "..", 2) == 0) {
			while (end > path && *--end != '/')
				continue;
		} else if (len != 1 || rest[0] != '.') {
			*end++ = '/';
			end = mempcpy(end, rest, len);
		}
		rest += len;
	}
	if (end == path)
		*end++ = '/';
	*end = '\0';
}

bool path_is_within(const char *path, const char *top)
{
	size_t len = strlen(top);

	return len == 1 || (strncmp(path, top, len) == 0 && (!path[len] || path[len] == '/'));
}

/* Sets @real to the real path of the longest part of @path that exists, and returns the rest. */
static const char *resolve_existing(const char *path, char *real)
{
	char prefix[PATH_MAX];
	size_t len;

	snprintf(prefix, sizeof(prefix), "%s", path);
	while ((len = strlen(prefix)) && !realpath(prefix, real))
		*strrchr(prefix, '/') = '\0';
	if (len == 0)
		real[0] = '\0';
	return path + len;
}

/* If @rest begins with a symbolic link in @dir, sets @next to the path that it stands for. */
static bool follow_link(const char *dir, const char *rest, char next[PATH_MAX])
{
	const char *after = *rest ? strchrnul(rest + 1, '/') : rest;
	char link[2 * PATH_MAX], text[PATH_MAX];
	int len;

	snprintf(link, sizeof(link), "%s%.*s", dir, (int)(after - rest), rest);
	len = (int)readlink(link, text, sizeof(text));
	return len > 0 && snprintf(next, PATH_MAX, "%s/%.*s%s", text[0] == '/' ? "" : dir, len,
				   text, after) < PATH_MAX;
}

/* A link to a disk that comes late must give the path, and so the handles, that it will later. */
static void resolve(const char *path, char *real)
{
	char followed[2][PATH_MAX];
	const char *rest = resolve_existing(path, real);

	for (unsigned int i = 0; i < MAX_LINKS && follow_link(real, rest, followed[i % 2]); i++)
		rest = resolve_existing(followed[i % 2], real);
	path_append_tidily(real, rest);
}

static int describe(int fd, const char *path, struct path_probe *probe)
{
	struct statx stx;

	if (statx(fd, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &stx))
		return -errno;
	probe->is_directory = S_ISDIR(stx.stx_mode);
	probe->is_mount_point = stx.stx_attributes & STATX_ATTR_MOUNT_ROOT;
	return 0;
}

/* The usual path has no links and is in the kernel's caches, and so needs no thread. */
static int probe_cached(const char *path, struct path_probe *probe)
{
	struct open_how how = {
		.flags = O_PATH | O_CLOEXEC,
		.resolve = RESOLVE_CACHED | RESOLVE_NO_SYMLINKS,
	};
	int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));
	int err;

	if (fd < 0)
		return -errno;
	err = describe(fd, "", probe);
	close(fd);
	return err;
}

static struct known_path *known_find(const char *path)
{
	return container_or_null(table_find(&known_paths, slice_from_string(path)),
				 struct known_path, node);
}

static struct known_path *known_add(const char *path)
{
	size_t len = strlen(path);
	struct known_path *known = calloc(1, sizeof(*known) + len + 1);

	if (known && table_add(&known_paths, &known->node,
			       slice_make(memcpy(known->path, path, len + 1), len)))
		return known;
	free(known);
	return NULL;
}

/* Notes where @known leads, unless @real is NULL, and drops a record that says nothing. */
static void known_update(struct known_path *known, const char *real)
{
	if (real) {
		free(known->real);
		known->real = strcmp(real, known->path) != 0 ? strdup(real) : NULL;
	}
	if (known->real || known->running)
		return;
	table_remove(&known_paths, &known->node);
	free(known);
}

static void slow_probe_run(struct timed_call *call)
{
	struct slow_probe *slow = container_of(call, struct slow_probe, call);

	resolve(slow->known->path, slow->result.real);
	slow->err = describe(AT_FDCWD, slow->known->path, &slow->result);
}

static void slow_probe_release(struct timed_call *call)
{
	struct slow_probe *slow = container_of(call, struct slow_probe, call);

	mutex_lock(&known_mutex);
	slow->known->running--;
	slow->known->overdue -= slow->overdue;
	overdue_probes -= slow->overdue;
	known_update(slow->known, slow->result.real[0] ? slow->result.real : NULL);
	mutex_unlock(&known_mutex);
	free(slow);
}

/* Gives @probe the last answer. A path that is hanging already gets no second thread. */
static int slow_probe_begin(struct slow_probe *slow, const char *path, struct path_probe *probe,
			    int64_t *patience_ms)
{
	struct known_path *known;
	int err = 0;

	mutex_lock(&known_mutex);
	known = known_find(path) ?: known_add(path);
	if (known && known->real)
		snprintf(probe->real, sizeof(probe->real), "%s", known->real);
	if (!known || known->overdue)
		err = known ? -ETIMEDOUT : -ENOMEM;
	else
		known->running++;
	*patience_ms = timeout_ms >> MIN(overdue_probes, MAX_HALVINGS);
	mutex_unlock(&known_mutex);
	slow->known = known;
	return err;
}

static void slow_probe_abandon(struct slow_probe *slow)
{
	mutex_lock(&known_mutex);
	slow->overdue = true;
	slow->known->overdue++;
	overdue_probes++;
	mutex_unlock(&known_mutex);
}

static int probe_slowly(const char *path, struct path_probe *probe)
{
	struct slow_probe *slow = calloc(1, sizeof(*slow));
	int64_t patience_ms = 0;
	int err = slow ? slow_probe_begin(slow, path, probe, &patience_ms) : -ENOMEM;

	if (err) {
		free(slow);
		return err;
	}
	slow->call = (struct timed_call){ .run = slow_probe_run, .release = slow_probe_release };
	err = timed_call_run(&slow->call, patience_ms);
	if (err == -ETIMEDOUT) {
		slow_probe_abandon(slow);
	} else if (!err) {
		*probe = slow->result;
		err = slow->err;
	}
	timed_call_put(&slow->call);
	return err;
}

int path_probe(const char *path, struct path_probe *probe)
{
	struct known_path *known;
	int err;

	might_block();
	probe->real[0] = '\0';
	probe->is_directory = probe->is_mount_point = false;
	path_append_tidily(probe->real, path);
	if (strlen(path) >= PATH_MAX)
		return -ENAMETOOLONG;
	err = probe_cached(path, probe);
	if (err && err != -ENOENT)
		return probe_slowly(path, probe);

	mutex_lock(&known_mutex);
	known = known_find(path);
	if (known)
		known_update(known, path);
	mutex_unlock(&known_mutex);
	return err;
}
