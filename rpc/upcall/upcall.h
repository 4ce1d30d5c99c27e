/*
 * Upcalls: questions for a name service, which may take any time to answer.
 *
 * Each kind of question has a cache and threads of its own, so one hung service delays only the
 * requests that need it. Requests that miss on one key share one upcall. An answer in use is
 * refreshed before it expires; if the service then hangs or fails, the last answer stays in force.
 */
#pragma once

#include "rpc/sched/req.h"

enum {
	UPCALL_MAX_KEY = 1100,
	UPCALL_MAX_UNCACHED_KEY = 64 * KiB,
};

struct upcall_cache;

/* A service with several ways to say "no" may use -ENODATA and -ENOLINK as it does -ENOENT. */
static inline bool upcall_is_no(ssize_t outcome)
{
	return outcome == -ENOENT || outcome == -ENODATA || outcome == -ENOLINK;
}

struct upcall_ops {
	const char *name;
	unsigned int threads; /* at most this many calls of resolve() at once */

	/*
	 * Answers @key, whose bytes are followed by a NUL. Runs with the daemon's own credentials.
	 * Returns the length of the malloc()ed *@value; -ENOENT for a definite "no", which is
	 * cached briefly; or another negative errno if the service could not say.
	 */
	ssize_t (*resolve)(struct slice key, void **value);

	/*
	 * Optional. Runs in the place of resolve() when @last is the answer in force, for a service
	 * that can say "no", or give half an answer, merely because a source is down.
	 */
	ssize_t (*refresh)(struct slice key, struct slice last, void **value);
};

/* For a refresh() that stands by @last: returns a copy of it, as resolve() would. */
ssize_t upcall_repeat(struct slice last, void **value);

/*
 * After rpc_start(), one thread at a time, with the daemon's own credentials. Caches live as long
 * as the process. NULL if memory is out.
 */
struct upcall_cache *upcall_cache_new(const struct upcall_ops *ops);

/* As upcall_cache_new(), for answers that go only to the requests that were waiting for them. */
struct upcall_cache *upcall_uncached_new(const struct upcall_ops *ops);

/*
 * Looks up @key for a handler.
 *
 *   0             *@value is the answer, pinned until the handler has finished
 *   -ENOENT       the answer is no
 *   -EPARKED      @req is parked: return RPC_DEFER
 *   -EAGAIN       the service failed, or did not answer in time: tell the client to retry
 *
 * A replayed request gets the outcome that it waited for, whatever the cache holds by then.
 */
int upcall_get(struct upcall_cache *cache, struct rpc_req *req, struct slice key,
	       struct slice *value);

/* Starts an upcall for @key unless a fresh answer is cached. Any thread. */
void upcall_prefetch(struct upcall_cache *cache, struct slice key);

/* Marks every answer in every cache as expired, for a reload. Any thread. */
void upcall_expire_all(void);

/* For the dispatcher: releases the answers that @req has used, once its handler has finished. */
void upcall_unpin(struct rpc_req *req);

struct upcall_stats {
	const char *name;
	uint64_t upcalls; /* calls of resolve() begun */
	uint64_t timeouts;
	uint64_t entries; /* now */
};

/* Fills @stats for one cache; false past the last. Any thread. */
bool upcall_stats_read(unsigned int index, struct upcall_stats *stats);
