/*
 * path_probe() against realpath(), on random trees of directories and symbolic links.
 *
 * Run: cell check host asan
 */
#include <stdlib.h>
#include <unistd.h>

#include "nfs/exports/probe.h"
#include "tests/client/local.h"
#include "tests/client/test.h"

enum {
	TREES = 10,
	ENTRIES = 12,
};

/* Each entry lies in, or points to, an earlier one. Entry 0 is "disk", which they all start from.
 */
static void make_tree(const char *top, uint64_t *seed, struct text paths[ENTRIES])
{
	paths[0] = text("%s/disk", top);
	local_mkdir(paths[0].s, 0755);
	for (size_t i = 1; i < ENTRIES; i++) {
		const char *earlier = paths[random_below(seed, i)].s;

		switch (random_below(seed, 3)) {
		case 0:
			paths[i] = text("%s/./dir%zu/", earlier, i);
			local_mkdir(paths[i].s, 0755);
			break;
		case 1:
			paths[i] = text("%s/absolute%zu", top, i);
			must(symlink(earlier, paths[i].s));
			break;
		default:
			paths[i] = text("%s/relative%zu", top, i);
			must(symlink(earlier + strlen(top) + 1, paths[i].s));
		}
	}
}

static void a_path_resolves_alike_whether_its_disk_is_there_or_not(void **state)
{
	uint64_t seed = random_seed();

	for (int tree = 0; tree < TREES; tree++) {
		char *top = local_scratch(), real[ENTRIES][PATH_MAX];
		struct text paths[ENTRIES];
		struct path_probe probe;

		make_tree(top, &seed, paths);
		for (size_t i = 0; i < ENTRIES; i++) {
			assert_non_null(realpath(paths[i].s, real[i]));
			assert_int_equal(path_probe(paths[i].s, &probe), 0);
			assert_string_equal(probe.real, real[i]);
			assert_true(probe.is_directory && !probe.is_mount_point);
		}
		local_remove_tree(paths[0].s);
		for (size_t i = 0; i < ENTRIES; i++) {
			assert_int_equal(path_probe(paths[i].s, &probe), -ENOENT);
			assert_string_equal(probe.real, real[i]);
		}
		local_remove_tree(top);
		free(top);
	}
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_path_resolves_alike_whether_its_disk_is_there_or_not),
	};

	return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
