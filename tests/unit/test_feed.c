/*
 * Feeds: each record that a follower wants is taken in order, or counted as missed.
 *
 * Run: cell check host asan
 */
#include "rpc/util/feed.h"
#include "tests/client/test.h"

struct tally {
	uint32_t taken, last;
};

static uint32_t number_of(struct slice record)
{
	return *(const uint32_t *)(const void *)record.data;
}

static bool is_even(struct slice record, void *context)
{
	return number_of(record) % 2 == 0;
}

static void take(struct slice record, void *context)
{
	struct tally *tally = context;

	assert_true(number_of(record) > tally->last);
	assert_int_equal(record.len, sizeof(uint32_t) + number_of(record) % 1000);
	tally->last = number_of(record);
	tally->taken++;
}

static void a_slow_follower_misses_only_its_own(void **state)
{
	static struct feed feed = FEED_INIT;
	struct tally of_prompt = { 0 }, of_slow = { 0 };
	struct feed_follower prompt = { .wants = is_even, .take = take, .context = &of_prompt };
	struct feed_follower slow = { .take = take, .context = &of_slow };
	const uint32_t count = 20000;
	uint32_t record[256] = { 0 };
	uint64_t missed;

	assert_false(feed_is_followed(&feed));
	assert_int_equal(feed_follow(&feed, &prompt), 0);
	assert_int_equal(feed_follow(&feed, &slow), 0);
	for (record[0] = 1; record[0] <= count; record[0]++) {
		feed_publish(&feed, slice_make(record, sizeof(uint32_t) + record[0] % 1000));
		if (record[0] % 100 == 0)
			assert_int_equal(feed_read(&prompt), 0);
	}
	missed = feed_read(&slow);
	assert_int_equal(of_prompt.taken, count / 2);
	assert_true(missed > 0);
	assert_int_equal(of_slow.taken + missed, count);
	assert_int_equal(feed_read(&slow), 0);
	feed_unfollow(&prompt);
	feed_unfollow(&slow);
	assert_false(feed_is_followed(&feed));
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(a_slow_follower_misses_only_its_own) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
