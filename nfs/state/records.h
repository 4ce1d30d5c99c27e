/*
 * Client records: which NFSv4 clients and NLM hosts may have state to reclaim after a restart.
 *
 * A record is a name and a body. All are kept in memory, and in one file of the state directory,
 * which one thread replaces. The changes asked for during one commit share the next, so any number
 * of them cost two syncs, and a crash leaves either the old file or the new.
 *
 * A client's record may have another beside it, its list of files (file_list.h). To have no list is
 * always safe. So a list goes with its record, and on a full disk counts as stable once left out.
 */
#pragma once

#include "rpc/sched/waitq.h"
#include "rpc/util/addr.h"
#include "rpc/util/xdr.h"

/* The first part of a record's name says whose it is. */
#define RECORD_PREFIX_NFS4 "client4."
#define RECORD_PREFIX_NLM  "nlm."
#define RECORD_PREFIX_LIST "files."

struct record_list_name {
	char text[64];
};

struct record_list_name records_list_name(const char *record);

/* Loads the records, and starts the writer. Main thread, once the state directory is open. */
int records_start(void);

/*
 * At start only: calls @visit for each record whose name begins with @prefix, until it returns an
 * error. @visit may remove records.
 */
int records_each(const char *prefix, int (*visit)(const char *name, struct slice body));

/* While no server runs: orders the removal of every client's record. */
int records_remove_clients(void);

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

/* As records_put(), but orders no commit: 0, -EAGAIN or -ENOMEM. The next commit includes it. */
int records_stage(const char *name, struct slice body);

/* Returns the length of the body, of which the caller frees a copy; or -ENOENT or -ENOMEM. */
ssize_t records_get(const char *name, uint8_t **body);

/* Decodes an address that a body holds as text. False, leaving it zero, if it holds none. */
bool records_get_address(struct xdr_in *in, union net_addr *addr);

/* Waits for the changes ordered so far, and returns the latest commit's result. It blocks. */
int records_flush(void);

/* As records_flush(), but tries a failed commit again, and gives -EBUSY if the disk is slow. */
int records_settle(void);
