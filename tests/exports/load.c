#include "tests/exports/load.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <syslog.h>
#include <unistd.h>

static void collect(void *errors, int level, const char *message)
{
	if (level == LOG_ERR)
		fprintf(errors, "%s\n", message);
}

struct loaded load_bytes(struct slice content)
{
	struct loaded loaded = { 0 };
	size_t errors_len, printed_len;
	FILE *errors = open_memstream(&loaded.errors, &errors_len);
	FILE *printed = open_memstream(&loaded.printed, &printed_len);
	int fd = must(memfd_create("exports", 0));

	expect(write(fd, content.data, content.len) == (ssize_t)content.len, "short write");
	loaded.table = exports_load(text("/proc/self/fd/%d", fd).s, NULL, false,
				    &(struct reporter){ collect, errors });
	if (loaded.table)
		exports_print(loaded.table, printed);
	close(fd);
	fclose(errors);
	fclose(printed);
	return loaded;
}

struct loaded load(const char *content)
{
	return load_bytes(slice_from_string(content));
}

void unload(struct loaded *loaded)
{
	exports_free(loaded->table);
	free(loaded->printed);
	free(loaded->errors);
}
