/* From the path that a client asks to mount to a directory of an export. */
#pragma once

#include "nfs/common/access.h"

enum {
	MOUNT_PATH_MAX = 1024,
};

/* The directory that a client means, as exports_locate() gives it. */
struct mount_path {
	char text[2 * PATH_MAX];
};

void mount_paths_start(void);

/* False if @bytes is too long or has a NUL. */
bool mount_path_make(struct rpc_req *req, struct slice bytes, struct mount_path *path);

/* Fails as nfs_resolve_root() does, and logs why. */
int mount_path_open(struct rpc_req *req, const struct mount_path *path, enum nfs_rules rules,
		    enum fs_handle_form form, struct nfs_object *object);
