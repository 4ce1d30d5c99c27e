/*
 * Client records: which NFSv4 clients and NLM hosts may have state to reclaim after a restart.
 *
 * A record is a name and a body. All are kept in memory, and in one file of the state directory,
 * which one thread replaces. The changes asked for during one commit share the next, so any number
 * of them cost two syncs, and a crash leaves either the old file or the new.
 */
#pragma once

#include "rpc/sched/waitq.h"

/* The first part of a record's name says whose it is. */
#define RECORD_PREFIX_NFS4 "client4."
#define RECORD_PREFIX_NLM  "nlm."

/* Loads the records, and starts the writer. Main thread, once the state directory is open. */
int records_start(void);

/*
 * At start only: calls @visit for each record whose name begins with @prefix, until it returns an
 * error. @visit may remove records.
 */
int records_each(const char *prefix, int (*visit)(const char *name, struct slice body));

/*
 * These two never block, and may be called under a mutex of an earlier rank than RANK_SERVICE.
 * They return 0 if the record is stably as asked. Otherwise they order the change, and return:
 *
 *   -EPARKED  @waiter is parked; call again when it resumes
 *   -EAGAIN   there is no @waiter, or it has waited for some seconds in vain
 *   another negative errno, with which the commit that @waiter waited for has failed
 *
 * The latest order for a name stands even after a failure, and a later commit may carry it out.
 * So whoever has ever put a record must remove it in the end.
 */
int records_put(const char *name, struct slice body, struct waiter *waiter);
int records_remove(const char *name, struct waiter *waiter);

/* Waits for the changes ordered so far, and returns the latest commit's result. It blocks. */
int records_flush(void);

/* As records_flush(), but tries a failed commit again, and gives -EBUSY if the disk is slow. */
int records_settle(void);
