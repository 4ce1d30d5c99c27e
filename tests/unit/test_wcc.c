/*
 * nfs/fs/wcc.c, with each order in which another thread's change can meet ours.
 *
 * Run: cell check host asan
 */
#include "nfs/fs/private.h"
#include "tests/client/test.h"

static const struct fs_inode_id inode = { .dev = 1, .ino = 2 };

static void *begin(void *unused)
{
	alone_note_begun(inode);
	return NULL;
}

static void *end(void *unused)
{
	alone_note_ended(inode);
	return NULL;
}

static void elsewhere(void *(*step)(void *))
{
	pthread_t thread;

	assert_int_equal(pthread_create(&thread, NULL, step, NULL), 0);
	assert_int_equal(pthread_join(thread, NULL), 0);
}

/* Our steps are to watch, begin, end and ask. The other's each come before the one so numbered. */
static bool is_alone(int other_begins, int other_ends)
{
	struct fs_before before;
	bool alone = false;

	for (int step = 0; step <= 4; step++) {
		if (step == other_begins)
			elsewhere(begin);
		if (step == other_ends)
			elsewhere(end);
		if (step == 0)
			alone_watch(inode, &before);
		else if (step == 1)
			begin(NULL);
		else if (step == 2)
			end(NULL);
		else if (step == 3)
			alone = fs_changed_alone(&before);
	}
	return alone;
}

static void only_a_change_wholly_before_or_after_leaves_ours_alone(void **state)
{
	for (int begins = 0; begins <= 4; begins++)
		for (int ends = begins; ends <= 4; ends++)
			assert_int_equal(is_alone(begins, ends), ends == 0 || begins == 4);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_a_change_wholly_before_or_after_leaves_ours_alone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
