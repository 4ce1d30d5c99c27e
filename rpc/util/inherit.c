#include "rpc/util/inherit.h"

#include <unistd.h>

#include "rpc/util/mutex.h"

struct named_fd {
	LIST_ENTRY(named_fd) link;
	int fd;
	char name[];
};

LIST_HEAD(named_fds, named_fd);

static struct mutex mutex = MUTEX_INIT(RANK_LEAF);
static struct named_fds received, to_leave;

static bool add(struct named_fds *list, const char *name, int fd)
{
	struct named_fd *entry = malloc(sizeof(*entry) + strlen(name) + 1);

	if (!entry)
		return false;
	entry->fd = fd;
	stpcpy(entry->name, name);
	mutex_lock(&mutex);
	LIST_INSERT_HEAD(list, entry, link);
	mutex_unlock(&mutex);
	return true;
}

/* With no @name, any will do. */
int inherit_take(const char *name)
{
	struct named_fd *entry;
	int fd = -1;

	mutex_lock(&mutex);
	LIST_FOREACH(entry, &received, link) {
		if (!name || strcmp(entry->name, name) == 0)
			break;
	}
	if (entry) {
		LIST_REMOVE(entry, link);
		fd = entry->fd;
	}
	mutex_unlock(&mutex);
	free(entry);
	return fd;
}

bool inherit_leave(const char *name, int fd)
{
	return add(&to_leave, name, fd);
}

void inherit_close_untaken(void)
{
	for (int fd; (fd = inherit_take(NULL)) >= 0;)
		close(fd);
}

static int save(struct snapshot_out *out)
{
	const struct named_fd *entry;

	mutex_lock(&mutex);
	LIST_FOREACH(entry, &to_leave, link) {
		xdr_put_string(&out->xdr, entry->name);
		snapshot_put_fd(out, entry->fd);
	}
	mutex_unlock(&mutex);
	return 0;
}

static int restore(struct snapshot_in *in)
{
	while (xdr_left(&in->xdr) > 0) {
		char name[PATH_MAX];

		snapshot_get_string(in, name, sizeof(name));
		if (!add(&received, name, snapshot_get_fd(in)))
			return -ENOMEM;
	}
	return 0;
}

const struct snapshot_section inherit_section = { "descriptors", 1, .save = save,
						  .restore = restore };
