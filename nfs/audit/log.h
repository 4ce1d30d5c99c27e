/*
 * The audit log's file. Lines join a backlog in memory, which a thread of its own writes out, so no
 * request waits for the log's disk until that falls far behind.
 *
 * Whoever is about to do something that must be logged first asks audit_log_await_room(). Then the
 * line is always taken, and kept until it is written. Any thread may call, under no mutex.
 */
#pragma once

#include "nfs/audit/line.h"
#include "rpc/sched/waitq.h"
#include "rpc/util/feed.h"
#include "rpc/util/snapshot.h"

/* Each record is a line of the log. */
extern struct feed audit_feed;

/* Returns 0 if the daemon can append to @path, which is made if need be. It can block. */
int audit_log_check(const char *path);

/* Sends the lines from now on to @path. The calling thread must have the daemon's credentials. */
int audit_log_use(const char *path);

/* Returns 0, -EPARKED, or -EAGAIN if the log has been behind for long. With no @waiter, only 0. */
int audit_log_await_room(struct waiter *waiter);

/* Ends @line, logs it and frees it. */
void audit_log_add(struct audit_line *line);

/* Whether a line that nobody has waited for has room. If not, it is counted as lost. */
bool audit_log_has_room(void);

/* Counts a line that was not written. The log will say how many there were. */
void audit_log_note_lost(void);

/* Writes the last line, and waits briefly until all are stable. */
void audit_log_stop(void);

/* It puts off an upgrade while lines cannot be written. */
extern const struct snapshot_section audit_section;

struct audit_stats {
	uint64_t lines, lost_lines;
	uint64_t backlog_bytes; /* now */
};

void audit_stats_read(struct audit_stats *stats);
