/*
 * One owner's ranges of one file: an array in order, in which none overlap and no two of one type
 * touch. A change is planned first, so that it cannot fail once the kernel has made it too.
 */
#pragma once

#include "nfs/fs/lock.h"

struct ranges {
	struct lock_range *items;
	size_t count, capacity;
};

/* Replaces @removed items, starting at @at, with @added ones. */
struct ranges_edit {
	size_t at, removed, added;
	struct lock_range items[3];
};

/* The first that keeps another owner from having @wanted, or NULL. */
const struct lock_range *ranges_conflict(const struct ranges *ranges,
					 const struct lock_range *wanted);

int ranges_copy(const struct ranges *ranges, const struct lock_range *within,
		struct lock_range **copy, size_t *count);

/* Plans for @range to be @held or free, and makes room. */
int ranges_plan(struct ranges *ranges, const struct lock_range *range, bool held,
		struct ranges_edit *edit);
void ranges_apply(struct ranges *ranges, const struct ranges_edit *edit);
void ranges_clear(struct ranges *ranges);
