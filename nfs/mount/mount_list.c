#include "nfs/mount/mount_list.h"

#include <stdlib.h>

#include "rpc/util/mutex.h"
#include "rpc/util/table.h"

/* Past this many mounts, the oldest is forgotten. */
enum {
	MAX_MOUNTS = 16384
};

struct mount {
	struct table_node node;
	char text[]; /* the host and the path, each with its NUL */
};

static struct mutex mutex = MUTEX_INIT(RANK_LEAF);
static struct table mounts;

static const char *path_of(const struct mount *mount)
{
	return mount->text + strlen(mount->text) + 1;
}

static void forget(struct table_node *node)
{
	table_remove(&mounts, node);
	free(container_of(node, struct mount, node));
}

void mount_list_add(const char *host, const char *path)
{
	size_t size = strlen(host) + strlen(path) + 2;
	struct mount *mount = malloc(sizeof(*mount) + size);
	struct slice key;

	if (!mount)
		return;
	stpcpy(stpcpy(mount->text, host) + 1, path);
	key = slice_make(mount->text, size);

	mutex_lock(&mutex);
	if (table_find(&mounts, key) || !table_add(&mounts, &mount->node, key))
		free(mount);
	else if (table_count(&mounts) > MAX_MOUNTS)
		forget(table_oldest(&mounts));
	mutex_unlock(&mutex);
}

void mount_list_remove(const char *host, const char *path)
{
	mutex_lock(&mutex);
	TABLE_FOREACH(node, &mounts) {
		const struct mount *mount = container_of(node, struct mount, node);

		if (strcmp(mount->text, host) == 0 && (!path || strcmp(path_of(mount), path) == 0))
			forget(node);
	}
	mutex_unlock(&mutex);
}

void mount_list_encode(struct xdr_out *out)
{
	mutex_lock(&mutex);
	TABLE_FOREACH(node, &mounts) {
		const struct mount *mount = container_of(node, struct mount, node);

		xdr_put_bool(out, true);
		xdr_put_string(out, mount->text);
		xdr_put_string(out, path_of(mount));
	}
	mutex_unlock(&mutex);
	xdr_put_bool(out, false);
}

static int save(struct snapshot_out *out)
{
	mount_list_encode(&out->xdr);
	return 0;
}

static int restore(struct snapshot_in *in)
{
	while (xdr_get_bool(&in->xdr)) {
		char host[PATH_MAX], path[2 * PATH_MAX];

		snapshot_get_string(in, host, sizeof(host));
		snapshot_get_string(in, path, sizeof(path));
		mount_list_add(host, path);
	}
	return 0;
}

const struct snapshot_section mount_list_section = { "mounts", 1, .optional = true, .save = save,
						     .restore = restore };
