/*
 * The sequence window, against a model that remembers every number.
 *
 * Run: cell check host asan
 */
#include <stdlib.h>

#include "rpc/gss/window.h"
#include "tests/client/local.h"
#include "tests/client/test.h"

enum {
	NUMBERS = 1 << 22
};

static void the_window_agrees_with_the_model(void **state)
{
	static const uint32_t reaches[] = { 2, 70, RPCSEC_WINDOW };
	bool *seen = must_allocate(NUMBERS);
	struct rpcsec_window window = { 0 };
	uint64_t random = random_seed();

	for (uint32_t highest = 0; highest < NUMBERS - 2 * RPCSEC_WINDOW;) {
		uint32_t reach = reaches[random_below(&random, ARRAY_SIZE(reaches))];
		uint32_t step = reach - random_below(&random, random_below(&random, 2) ? reach : 2);
		uint32_t number =
			random_below(&random, 100) ? highest - MIN(step, highest) : highest + step;
		enum rpcsec_novelty wanted = number + RPCSEC_WINDOW <= highest ? RPCSEC_TOO_OLD
					     : seen[number]		       ? RPCSEC_SEEN
									       : RPCSEC_NEW;

		assert_int_equal(rpcsec_window_admit(&window, number), wanted);
		seen[number] = true;
		highest = MAX(highest, number);
	}
	free(seen);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(the_window_agrees_with_the_model) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
