/*
 * Runs an operation again and again, with its first, second, third... system call on the sick file
 * system hung, until it ends without meeting the hang. Each time, everyone else must be served.
 *
 * There are two exports, "sick" and "well", and the state directory, each on a tmpfs of its own.
 * ALPHA does the operation and BETA stands by. While the one call hangs, BETA must be able to use
 * another file of the sick export. Then every call on that file system hangs, and both must be able
 * to use the well export, as must a reload and rnfsctl. HANG_PATIENCE_MS shortens a failing run.
 */
#pragma once

#include "tests/side/nlm.h"

/* A new directory of the sick export. The daemon has none of its entries open. */
struct scene {
	struct text path;
	struct fh dir;
	struct fh file, link, subdir; /* "file", with FILE_SIZE bytes; "link"; "subdir" */

	/* ALPHA's, all on one connection. */
	struct client *client;
	struct lockd_lock lock;	 /* of the file */
	struct session session;	 /* It has nothing open in the sick export. */
	struct v4_file opens[2]; /* for the operation to use */
};

enum {
	FILE_SIZE = 256 * KiB
};

struct operation {
	const char *name;
	uint32_t (*run)(struct scene *scene); /* on a thread of its own; gives 0 or a status */
	void (*prepare)(struct scene *scene); /* optional; runs before anything hangs */
	bool minor_zero;		      /* ALPHA speaks NFSv4.0, and not 4.2. */
	bool hangs_records;		      /* The state directory hangs, and not the export. */
	bool watches_reaper;		      /* Leases are short, and must still end. */
	bool watches_cache; /* The well export's idle descriptors must still be closed. */
	bool unexports;	    /* It withdraws the sick export. */
};

#define OPERATION(function, ...)                                \
	{                                                       \
		.name = #function, .run = function, __VA_ARGS__ \
	}

/* ONLY=WORD or an argument narrows the run to the operations with that in their names. */
#define SWEEP_MAIN(operations)                                                  \
	int main(int argc, char **argv)                                         \
	{                                                                       \
		return sweep_main(operations, ARRAY_SIZE(operations), argv[1]); \
	}

int sweep_main(const struct operation *operations, size_t count, const char *filter);

/* For tests that hang one call by hand: makes the file systems, and starts the daemon on them. */
void sweep_set_stage(void);

/* Both of the exports, and only the well one. */
#define WELL_EXPORT  "$D/export/well *(rw,no_root_squash,fsid=2)\n"
#define BOTH_EXPORTS WELL_EXPORT "$D/export/sick *(rw,no_root_squash,fsid=1)\n"

/* Runs rnfsctl with its output discarded, and gives its exit status. Any thread. */
uint32_t sweep_rnfsctl(const char *command, const char *argument);

/* Waits until a local process can lock all of @path. False if that never happens. Any thread. */
bool sweep_await_unlocked(const char *path);

/* Waits until the daemon has no descriptor of @path. False if that never happens. Any thread. */
bool sweep_await_closed(const char *path);
