/* What libFuzzer calls. $FUZZ_TARGET names the target. */
#include <stdlib.h>

#include "tests/fuzz/fuzz.h"

/* NOLINTBEGIN(readability-identifier-naming) */
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len);
size_t LLVMFuzzerMutate(uint8_t *data, size_t len, size_t max);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t len, size_t max, unsigned int seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_len, const uint8_t *second,
				 size_t second_len, uint8_t *out, size_t max, unsigned int seed);
/* NOLINTEND(readability-identifier-naming) */

static const struct fuzz_target *target;
static struct buffer seeds; /* all of them, as one script */

static void add_seed(struct slice input, void *unused)
{
	buffer_append(&seeds, input.data, input.len);
	buffer_append(&seeds, " ", 1);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	target = fuzz_target_named(getenv("FUZZ_TARGET") ?: "");
	corpus_each(text("tests/fuzz/seeds/%s", target->name).s, add_seed, NULL);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
	static bool started;

	/* No sooner: to merge, libFuzzer runs this program again, and only that one may serve. */
	if (!started)
		target->start();
	started = true;
	target->run(slice_make(data, len));
	return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t len, size_t max, unsigned int seed)
{
	uint64_t state = seed;

	if (random_below(&state, 8) < (target->is_script ? 1 : 6))
		return LLVMFuzzerMutate(data, len, max);
	return mutate_words(data, len, max, slice_make(seeds.data, seeds.len), &state);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_len, const uint8_t *second,
				 size_t second_len, uint8_t *out, size_t max, unsigned int seed)
{
	uint64_t state = seed;
	size_t len = MIN(first_len, max);

	memcpy(out, first, len);
	return mutate_graft(out, len, max, slice_make(second, second_len), &state);
}
