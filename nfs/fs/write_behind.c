#include "nfs/fs/private.h"

enum {
	STEP = 16 * MiB,
};

/* A form of the call that waits would take an error away from the sync that must report it. */
static void start_writing(struct fs_work *work)
{
	struct fs_node *node = container_of(work, struct fs_node, write_behind.work);
	int fd = node_hold_open_write_fd(node);

	if (fd >= 0) {
		sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
		node_release_write_fd(node);
	}
	node->write_behind.is_starting = false;
	node_put_now(node);
}

/* Writes behind the furthest do not count, as those may well be written again. */
void write_behind_note(struct fs_node *node, uint64_t offset, size_t len)
{
	struct write_behind *behind = &node->write_behind;

	if (offset + len <= behind->furthest || !node->mnt->is_local)
		return;
	behind->furthest = offset + len;
	behind->unstarted += len;
	if (behind->unstarted < STEP || atomic_exchange(&behind->is_starting, true))
		return;
	behind->unstarted = 0;
	fs_node_get(node);
	fs_run_in_background(node->info.exp, &behind->work, start_writing);
}
