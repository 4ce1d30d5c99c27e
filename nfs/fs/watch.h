/*
 * Hearing of the changes that other processes make to a file or directory, through fanotify.
 *
 * A watch hears of a new mode, owner, ACL, extended attribute, link count or name, of removal, and
 * of every change to a directory's entries. It never hears of the server's own changes, nor of
 * stores through a mapping. The kernel queues each notice after the change has become visible, but
 * before the system call that made it returns.
 */
#pragma once

#include "nfs/fs/mount.h"
#include "rpc/util/table.h"

enum watch_queue {
	WATCH_PROMPT,	 /* The main thread reads each notice as it comes. */
	WATCH_ON_DEMAND, /* Only watch_drain() reads, so the server's own changes wake no thread. */
	WATCH_QUEUES,
};

/* Embed it in the object that it concerns, and set the first three members. */
struct watch {
	/*
	 * Another process has changed the file, or may have. This runs on any thread, under a mutex
	 * of RANK_CACHE, and must not block.
	 */
	void (*changed)(struct watch *watch);
	enum watch_queue queue;
	bool hears_writes; /* It also hears of write(2), truncation, and a new mtime alone. */

	/* Private. */
	const struct fs_node *node;
	struct table_node in_table;
	union kernel_handle handle;
};

/* Call it on the main thread. Where fanotify is not to be had, every watch_start() fails. */
int watches_start(void);

/*
 * Opens nothing, and so breaks no lease. The caller holds @node until watch_stop() has returned.
 * Gives -EBUSY if the inode has a watch in this queue, and -EOPNOTSUPP on a file system where
 * changes could go unheard. Both calls can block.
 */
int watch_start(struct watch *watch, const struct fs_node *node);

/* Delivers the notices that are queued. None comes once this has returned. */
void watch_stop(struct watch *watch);

/* Delivers every notice that was queued before the call. It never blocks. */
void watch_drain(enum watch_queue queue);

/* For a snapshot: the descriptor of WATCH_PROMPT, with which its marks and notices go, or -1. */
int watch_prompt_queue(void);

/* Main thread, before any watch is in that queue. Takes @fd. */
int watch_inherit_prompt_queue(int fd);

/* As watch_start(), for a watch that the predecessor had in that queue. */
int watch_inherit(struct watch *watch, const struct fs_node *node);
