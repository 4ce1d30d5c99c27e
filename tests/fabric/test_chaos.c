/*
 * Seeded random actions against the connection and queue code. See chaos.h.
 *
 * Run: cell check host asan
 * Run: cell full host tsan
 */
#include "tests/client/test.h"
#include "tests/fabric/chaos.h"

enum {
	ROUNDS = 25,
	ACTIONS = 100,
};

static uint64_t seed;

static void run_rounds(const char *letters)
{
	uint64_t before = chaos_answers();

	for (int round = 0; round < ROUNDS; round++) {
		uint8_t actions[ACTIONS][3];

		random_fill(&seed, actions, sizeof(actions));
		for (size_t i = 0; i < ACTIONS; i++)
			actions[i][0] = letters[actions[i][0] % strlen(letters)];
		chaos_run(slice_make(actions, sizeof(actions)));
	}
	assert_true(chaos_answers() - before > ROUNDS);
}

static void slow_and_fickle_clients_get_right_answers(void **state)
{
	run_rounds("abccddeeffggkkkkkkkkkkkkkkkkkkkkkkkk");
}

static void faults_cost_only_connections(void **state)
{
	run_rounds("abccdeefghijkkkkkkkkkkkkkkkkkkkkkkkk");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(slow_and_fickle_clients_get_right_answers),
		cmocka_unit_test(faults_cost_only_connections),
	};

	seed = random_seed();
	chaos_start();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
