/*
 * What is at a path, found out without hanging on a file system that does not answer.
 *
 * Any thread that has the daemon's own credentials may call.
 */
#pragma once

#include <limits.h>

#include "rpc/util/base.h"

struct path_probe {
	/* Tidy, and with symbolic links resolved as far as they exist, even dangling ones. */
	char real[2 * PATH_MAX];
	bool is_directory, is_mount_point;
};

/*
 * Looks at the absolute @path, which would fit in @probe->real. Returns 0, the negative errno of a
 * stat(), or -ETIMEDOUT. It sets @probe->real in any case: after a time-out, to what the path led
 * to when it last answered.
 */
int path_probe(const char *path, struct path_probe *probe);

/* Shortens the time-out, from one that suits a start to one that suits a running server. */
void path_probe_hurry(void);

/* As strerror(), for path_probe()'s result. */
const char *path_probe_strerror(int err);

/* Appends the components of @rest to @path, which may be empty, minding "." and "..". */
void path_append_tidily(char *path, const char *rest);

/* Whether @path is the directory @top or lies below it. Both are absolute and tidy. */
bool path_is_within(const char *path, const char *top);
