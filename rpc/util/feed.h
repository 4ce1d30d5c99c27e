/*
 * A feed carries records from the threads that make them to whoever follows it live.
 *
 * Each follower has a backlog of its own. Publishing never waits for one: a record that finds a
 * backlog full is counted as missed. Any thread may call, under any mutex but a RANK_LEAF one.
 */
#pragma once

#include "rpc/util/mutex.h"

#define FEED_BACKLOG (4 * MiB)

struct feed {
	struct mutex mutex;
	LIST_HEAD(, feed_follower) followers;
	atomic_uint count;
};

#define FEED_INIT                              \
	{                                      \
		.mutex = MUTEX_INIT(RANK_LEAF) \
	}

struct feed_follower {
	/* Optional. It runs on the publisher's thread, under the feed's mutex. */
	bool (*wants)(struct slice record, void *context);
	/* It runs within feed_read(), and may block. The record is aligned for any type. */
	void (*take)(struct slice record, void *context);
	void *context;

	/* Private. */
	struct feed *feed;
	uint8_t *filling, *reading;
	size_t used;
	uint64_t missed;
	LIST_ENTRY(feed_follower) link;
};

/* Whether a record is worth making. */
static inline bool feed_is_followed(const struct feed *feed)
{
	return atomic_load_explicit(&feed->count, memory_order_relaxed) > 0;
}

/* Copies @record for each follower that wants it. */
void feed_publish(struct feed *feed, struct slice record);

/* Returns 0 or -ENOMEM. */
int feed_follow(struct feed *feed, struct feed_follower *follower);
void feed_unfollow(struct feed_follower *follower);

/* Has the follower take its backlog, in order. Returns how many records it has missed since. */
uint64_t feed_read(struct feed_follower *follower);
