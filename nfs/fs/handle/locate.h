/* The two ways from a handle to a file that is not in the descriptor cache. Each mount has one. */
#pragma once

#include "nfs/fs/handle/identity.h"
#include "rpc/sched/waitq.h"

struct fs_locator {
	/* -ESTALE if the file is gone. While that is not known yet, -EPARKED or -EAGAIN. */
	int (*find)(struct fs_mount *mnt, struct slice handle, struct waiter *waiter,
		    struct fs_node **node);

	/* Optional: what the file layer learns as it goes. @handle may be NULL. */
	void (*named)(const struct fs_node *dir, const char *name, const struct statx *stx,
		      const struct fs_handle *handle);
	void (*removed)(const struct fs_mount *mnt, const struct fs_node_info *info);
};

/* The kernel opens the handle. That takes CAP_DAC_READ_SEARCH, and a file system that can. */
extern const struct fs_locator locate_by_handle;
bool locate_by_handle_works(const struct fs_mount *mnt, const struct identity *top);

/* We remember where the file was, and search if it has moved. */
extern const struct fs_locator locate_by_name;

/* True if one system call shows that @node still has the name that it was last seen under. */
bool locate_by_name_confirms(const struct fs_node *node);
