/* Where the control socket is. The daemon and rnfsctl must agree. */
#pragma once

#include <sys/un.h>

#include "rpc/util/base.h"

enum {
	CONTROL_MAX_PATH = sizeof(((struct sockaddr_un *)0)->sun_path) - 1,
};

/* $RNFSD_SOCKET; or "rnfsd/control" in /run or, for a user other than root, $XDG_RUNTIME_DIR. */
void control_default_path(char *path, size_t size);

/* False if @path is too long. */
bool control_address(const char *path, struct sockaddr_un *addr);
