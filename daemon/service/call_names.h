/* Puts paths and words to calls, for people. Any thread but a loop's; nothing waits for a disk. */
#pragma once

#include "nfs/exports/exports.h"
#include "rpc/stats/call_info.h"

/* The exports by their subjects. It starts zeroed, and follows reloads. */
struct export_names {
	struct exports_table *table;
	struct export_name *sorted;
};

/* The path, which lasts until @names is next used, or NULL if there is no such export. */
const char *export_name(struct export_names *names, uint64_t subject);
void export_names_free(struct export_names *names);

/* Where a call was at work. */
struct call_place {
	const char *export; /* as export_name() gives it */
	uint64_t inode;
	char file[PATH_MAX]; /* empty unless the file's path is known */
};

void call_place_find(struct call_place *place, struct export_names *names, uint64_t subject,
		     uint64_t device, uint64_t inode);

/* The file, or else "inode N in EXPORT", or else the export, or else "-". */
void call_place_print(const struct call_place *place, FILE *out);

struct call_word {
	char text[48];
};

/* "nfs3.read", or "-". */
struct call_word call_operation_word(const char *program, const char *operation);

/* The uid, or "-". */
struct call_word call_user_word(int64_t user);

/* "2.41 ms (0.01 queued, 2.20 waiting for sync, 0.20 running)" */
void call_times_print(const struct call_info *call, FILE *out);

static inline double ms_from_ns(int64_t ns)
{
	return (double)ns / NS_PER_MS;
}

static inline int64_t call_running_ns(const struct call_info *call)
{
	return MAX(call->total_ns - call->queued_ns - call->held_ns - call->waited_ns, 0);
}
