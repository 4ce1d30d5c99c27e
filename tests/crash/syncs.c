#include "tests/crash/syncs.h"

#include <stdlib.h>

#include "tests/client/local.h"

void syncs_preload(void)
{
	char *library =
		realpath(text("%s/tests/crash/syncs.so", getenv("BUILD") ?: "build").s, NULL);

	expect(library, "syncs.so has not been built");
	must(setenv("LD_PRELOAD", library, 1));
	must(setenv("ASAN_OPTIONS",
		    text("verify_asan_link_order=0:%s", getenv("ASAN_OPTIONS") ?: "").s, 1));
	free(library);
}

void syncs_start_counting(void)
{
	local_write(COUNT_SYNCS, slice_from_string(""), 0666);
}

size_t syncs_counted(void)
{
	return (size_t)local_stat(COUNT_SYNCS).st_size;
}
