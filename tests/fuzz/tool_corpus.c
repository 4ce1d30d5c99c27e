/*
 * tool_corpus replay TARGET FILE   runs each input in the file
 * tool_corpus seeds TARGET FILE    the same, and requires the answers that each says it gets
 * tool_corpus starve TARGET FILE   runs each again and again, failing one allocation after another
 * tool_corpus unpack PREFIX FILE   writes each input to a file of its own, for libFuzzer
 * tool_corpus pack FILE...         prints such files as one
 */
#include <stdio.h>
#include <stdlib.h>

#include "tests/fuzz/fuzz.h"

static size_t count;

static void run(struct slice input, void *target)
{
	/* The last line before a report says which input drew it. */
	corpus_print(input);
	fflush(stdout);
	((const struct fuzz_target *)target)->run(input);
	count++;
}

/* Nothing may be left the worse for it: in the end the seed gets its usual answers. */
static void starve(struct slice input, void *target)
{
	long n = 0;

	do {
		scarce_fail_nth(++n);
		run(input, target);
	} while (scarce_fail_nth(0));
	fuzz_strict = true;
	run(input, target);
	fuzz_strict = false;
}

static void unpack(struct slice input, void *prefix)
{
	local_write(text("%s%zu", (char *)prefix, count++).s, input, 0644);
}

int main(int argc, char **argv)
{
	const char *command = argc > 1 ? argv[1] : "";
	bool starves = strcmp(command, "starve") == 0;

	fuzz_strict = strcmp(command, "seeds") == 0;
	if (strcmp(command, "pack") == 0) {
		for (int i = 2; i < argc; i++) {
			struct buffer file = local_read(argv[i]);

			corpus_print(slice_make(file.data, file.len));
			free(file.data);
		}
	} else if (argc == 4 && strcmp(command, "unpack") == 0) {
		corpus_each(argv[3], unpack, argv[2]);
	} else if (argc == 4 && (fuzz_strict || starves || strcmp(command, "replay") == 0)) {
		const struct fuzz_target *target = fuzz_target_named(argv[2]);

		target->start();
		corpus_each(argv[3], starves ? starve : run, (void *)target);
		expect(count > 0, "%s has no inputs", argv[3]);
		printf("# ran %zu inputs\n", count);
	} else {
		give_up("the head of tests/fuzz/tool_corpus.c says how to run this");
	}
	return EXIT_SUCCESS;
}
