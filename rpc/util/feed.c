/* A follower has two buffers. Publishers fill one while it reads the other. */
#include "rpc/util/feed.h"

struct stored_record {
	size_t len;
	_Alignas(max_align_t) uint8_t bytes[];
};

static size_t stored_size(size_t len)
{
	return roundup(sizeof(struct stored_record) + len, _Alignof(struct stored_record));
}

static void append(struct feed_follower *follower, struct slice record)
{
	struct stored_record *stored = (void *)(follower->filling + follower->used);

	if (stored_size(record.len) > FEED_BACKLOG - follower->used) {
		follower->missed++;
		return;
	}
	stored->len = record.len;
	memcpy(stored->bytes, record.data, record.len);
	follower->used += stored_size(record.len);
}

void feed_publish(struct feed *feed, struct slice record)
{
	struct feed_follower *follower;

	mutex_lock(&feed->mutex);
	LIST_FOREACH(follower, &feed->followers, link) {
		if (!follower->wants || follower->wants(record, follower->context))
			append(follower, record);
	}
	mutex_unlock(&feed->mutex);
}

static void free_buffers(struct feed_follower *follower)
{
	free(follower->filling);
	free(follower->reading);
}

int feed_follow(struct feed *feed, struct feed_follower *follower)
{
	follower->feed = feed;
	follower->used = follower->missed = 0;
	follower->filling = malloc(FEED_BACKLOG);
	follower->reading = malloc(FEED_BACKLOG);
	if (!follower->filling || !follower->reading) {
		free_buffers(follower);
		return -ENOMEM;
	}
	mutex_lock(&feed->mutex);
	LIST_INSERT_HEAD(&feed->followers, follower, link);
	feed->count++;
	mutex_unlock(&feed->mutex);
	return 0;
}

void feed_unfollow(struct feed_follower *follower)
{
	mutex_lock(&follower->feed->mutex);
	LIST_REMOVE(follower, link);
	follower->feed->count--;
	mutex_unlock(&follower->feed->mutex);
	free_buffers(follower);
}

uint64_t feed_read(struct feed_follower *follower)
{
	uint64_t missed;
	uint8_t *full;
	size_t used;

	mutex_lock(&follower->feed->mutex);
	full = follower->filling;
	used = follower->used;
	missed = follower->missed;
	follower->filling = follower->reading;
	follower->reading = full;
	follower->used = follower->missed = 0;
	mutex_unlock(&follower->feed->mutex);

	for (size_t at = 0; at < used;) {
		const struct stored_record *stored = (const void *)(full + at);

		follower->take(slice_make(stored->bytes, stored->len), follower->context);
		at += stored_size(stored->len);
	}
	return missed;
}
