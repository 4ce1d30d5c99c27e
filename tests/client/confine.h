/* Taking power away from a daemon that root is about to start. */
#pragma once

#include "tests/client/expect.h"

enum {
	DAEMON_USER = 1000, /* and its group */
	FEW_IDS = 3000,
};

enum power {
	POWER_ROOT,
	POWER_USER,	 /* DAEMON_USER, with no capabilities */
	POWER_CONTAINER, /* root, with the capabilities that Docker leaves */
	POWER_NAMESPACE, /* DAEMON_USER, as root of a user namespace with no other id */
	POWER_AMBIENT,	 /* DAEMON_USER, with every capability */
	POWER_FEW_IDS,	 /* root of a user namespace that maps only the ids below FEW_IDS */
};

/* "root", "user" or "container". */
enum power power_named(const char *name);

/* These two are for a child that will call exec next. They return false with errno set. */
bool confine_to(enum power power);

/* Makes name_to_handle_at() fail, as some containers' filters do. */
bool confine_without_handles(void);

/* From now on this thread's new files are DAEMON_USER's, though it keeps root's power. */
void create_as_daemon_user(void);

/* Mounts an overlay of @dir/lower, made if missing, on a new @dir/merged. */
void overlay_mount(const char *dir);
