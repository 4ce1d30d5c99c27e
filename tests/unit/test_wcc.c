/*
 * nfs/fs/wcc.c, with each order in which another request's change can meet ours.
 *
 * Run: cell check host asan
 */
#include "nfs/fs/private.h"
#include "tests/client/test.h"

/* Our steps are to read, begin, end and ask. The other's each come before the one so numbered. */
static bool is_alone(int other_begins, int other_ends)
{
	struct waiter our_request, their_request;
	struct fs_caller we = { .cred = { geteuid(), getegid() }, .exclusive = true }, they = we;
	struct fs_mount mnt = { 0 };
	struct fs_inode inode = { 0 };
	struct fs_node node = { .info.inode = &inode, .mnt = &mnt, .fd = AT_FDCWD };
	const struct change ours = change_of_node(CHANGE_WRITE, &we, &node);
	const struct change theirs = change_of_node(CHANGE_WRITE, &they, &node);
	struct fs_before before;
	bool alone = false;

	we.waiter = &our_request;
	they.waiter = &their_request;
	inode.retained = true; /* so that no pointer to it is kept */
	for (int step = 0; step <= 4; step++) {
		if (step == other_begins)
			assert_int_equal(change_begin(&theirs), 0);
		if (step == other_ends)
			change_end(&theirs, true, 0);
		if (step == 0)
			assert_int_equal(fs_read_before(&we, &node, &before), 0);
		else if (step == 1)
			assert_int_equal(change_begin(&ours), 0);
		else if (step == 2)
			change_end(&ours, true, 0);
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

	cred_start();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
