/*
 * Each queue is a fanotify group, which names a file by the kernel's handle. Files of two file
 * systems can have the same handle, and then each also hears of the other's changes.
 *
 * Notices are read and delivered under the queue's mutex. So whoever finds the queue empty knows
 * that no other thread still has one in hand.
 */
#include "nfs/fs/watch.h"

#include <sys/fanotify.h>

#include "nfs/fs/private.h"
#include "rpc/util/log.h"
#include "rpc/util/timer.h"

#define INODE_EVENTS (FAN_ATTRIB | FAN_MOVE_SELF | FAN_DELETE_SELF)
#define ENTRY_EVENTS (FAN_CREATE | FAN_DELETE | FAN_MOVE | FAN_ONDIR)

enum {
	LONGEST_NOTICE = sizeof(struct fanotify_event_metadata) +
			 sizeof(struct fanotify_event_info_fid) + sizeof(union kernel_handle),
};

static struct queue {
	_Alignas(CACHE_LINE) struct mutex mutex;
	int fd;
	struct table watches; /* by handle */
} queues[WATCH_QUEUES] = { [0 ... WATCH_QUEUES - 1] = { MUTEX_INIT(RANK_CACHE), -1 } };

static pid_t own_pid;
static struct event *readable; /* of WATCH_PROMPT */

static struct watch *watch_of(struct table_node *entry)
{
	return container_or_null(entry, struct watch, in_table);
}

static struct slice key_of(const struct file_handle *handle)
{
	return slice_make(handle, sizeof(*handle) + handle->handle_bytes);
}

static void tell_all_locked(const struct queue *queue)
{
	TABLE_FOREACH(entry, &queue->watches)
		watch_of(entry)->changed(watch_of(entry));
}

/* Returns the length of the notice at @bytes, which are aligned only for 32 bits. */
static size_t deliver_locked(const struct queue *queue, const uint8_t *bytes)
{
	const struct fanotify_event_info_fid *info;
	struct fanotify_event_metadata notice;

	memcpy(&notice, bytes, sizeof(notice));
	/* The notice of an overflow names no file. */
	if (notice.event_len == notice.metadata_len) {
		tell_all_locked(queue);
	} else if (notice.pid != own_pid) {
		info = (const void *)(bytes + notice.metadata_len);
		for (struct table_node *entry =
			     table_find(&queue->watches, key_of((const void *)info->handle));
		     entry; entry = table_next_equal(entry))
			watch_of(entry)->changed(watch_of(entry));
	}
	return notice.event_len;
}

/* A read that leaves room for another notice has emptied the queue. */
static void drain_locked(const struct queue *queue)
{
	_Alignas(uint32_t) uint8_t buffer[4 * KiB];
	ssize_t len;

	do {
		len = read(queue->fd, buffer, sizeof(buffer));
		for (size_t at = 0; (ssize_t)at < len;)
			at += deliver_locked(queue, buffer + at);
	} while (len > (ssize_t)sizeof(buffer) - LONGEST_NOTICE);
	if (len < 0 && errno != EAGAIN)
		tell_all_locked(queue);
}

void watch_drain(enum watch_queue which)
{
	struct queue *queue = &queues[which];

	mutex_lock(&queue->mutex);
	if (table_count(&queue->watches) > 0)
		drain_locked(queue);
	mutex_unlock(&queue->mutex);
}

static void on_readable(evutil_socket_t fd, short events, void *arg)
{
	struct queue *queue = arg;

	mutex_lock(&queue->mutex);
	drain_locked(queue);
	mutex_unlock(&queue->mutex);
}

static int listen_to_prompt_queue(void)
{
	struct queue *prompt = &queues[WATCH_PROMPT];

	if (prompt->fd < 0)
		return 0;
	readable = event_new(rpc_service_base(), prompt->fd, EV_READ | EV_PERSIST, on_readable,
			     prompt);
	return readable && event_add(readable, NULL) == 0 ? 0 : -ENOMEM;
}

int watch_prompt_queue(void)
{
	return queues[WATCH_PROMPT].fd;
}

int watch_inherit_prompt_queue(int fd)
{
	if (readable) {
		event_free(readable);
		close(queues[WATCH_PROMPT].fd);
	}
	queues[WATCH_PROMPT].fd = fd;
	return listen_to_prompt_queue();
}

int watches_start(void)
{
	own_pid = getpid();
	for (size_t i = 0; i < WATCH_QUEUES; i++) {
		queues[i].fd = fanotify_init(FAN_REPORT_FID | FAN_NONBLOCK | FAN_CLOEXEC, O_RDONLY);
		if (queues[i].fd < 0) {
			log_info("cannot use fanotify: %m; clients will make more calls");
			break;
		}
	}
	return listen_to_prompt_queue();
}

static int mark(const struct watch *watch, unsigned int action)
{
	uint64_t events = INODE_EVENTS | (watch->hears_writes ? FAN_MODIFY : 0) |
			  (watch->node->info.type == S_IFDIR ? ENTRY_EVENTS : 0);

	return errno_unless(fanotify_mark(queues[watch->queue].fd, action, events, AT_FDCWD,
					  fd_path(watch->node->fd).text));
}

/* Both adding and removing a mark need the right to read the file. */
static int mark_as_server(const struct watch *watch, unsigned int action)
{
	int err = mark(watch, action);

	if (err == -EACCES) {
		CRED_RAISED_SCOPE();
		err = mark(watch, action);
	}
	return err;
}

/* An inode has one mark in a group, so one watch's end would silence another. */
static int enter(struct queue *queue, struct watch *watch)
{
	struct slice key = key_of(&watch->handle.header);
	struct table_node *entry;
	int err = -EBUSY;

	mutex_lock(&queue->mutex);
	entry = table_find(&queue->watches, key);
	while (entry && fs_inode_of(watch_of(entry)->node) != fs_inode_of(watch->node))
		entry = table_next_equal(entry);
	if (!entry)
		err = table_add(&queue->watches, &watch->in_table, key) ? 0 : -ENOMEM;
	mutex_unlock(&queue->mutex);
	return err;
}

static void leave(struct queue *queue, struct watch *watch)
{
	mutex_lock(&queue->mutex);
	drain_locked(queue);
	table_remove(&queue->watches, &watch->in_table);
	mutex_unlock(&queue->mutex);
}

int watch_inherit(struct watch *watch, const struct fs_node *node)
{
	struct file_handle *handle = &watch->handle.header;
	int mount_id;

	watch->node = node;
	handle->handle_bytes = MAX_HANDLE_SZ;
	return errno_unless(name_to_handle_at(node->fd, "", handle, &mount_id, AT_EMPTY_PATH))
		       ?: enter(&queues[watch->queue], watch);
}

int watch_start(struct watch *watch, const struct fs_node *node)
{
	struct queue *queue = &queues[watch->queue];
	int err;

	/* An overlay does not hear of changes that are made to its layers directly. */
	if (queue->fd < 0 || !node->mnt->is_local || node->mnt->is_overlay)
		return -EOPNOTSUPP;
	err = watch_inherit(watch, node);
	if (err)
		return err;
	err = mark_as_server(watch, FAN_MARK_ADD);
	if (err)
		leave(queue, watch);
	return err;
}

void watch_stop(struct watch *watch)
{
	mark_as_server(watch, FAN_MARK_REMOVE);
	leave(&queues[watch->queue], watch);
}
