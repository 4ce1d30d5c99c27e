/* rnfsctl: looks at a running rnfsd, and changes it. The daemon does the work. */
#include <limits.h>
#include <stdlib.h>

#include "daemon/control/protocol.h"
#include "daemon/rnfsctl/client.h"
#include "daemon/rnfsctl/ping.h"
#include "daemon/rnfsctl/takeover.h"
#include "rpc/util/log.h"

#define TABLE_ROW(name, handler, ...) { name, __VA_ARGS__ },

static const struct command {
	const char *name;
	int fewest, most;
	const char *arguments, *summary;
} commands[] = { CONTROL_COMMANDS(TABLE_ROW) };

static void print_usage(FILE *out)
{
	fputs("Usage: rnfsctl [--socket PATH] COMMAND [--json]\n\n", out);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(out, "  %-9s %-27s %s\n", commands[i].name, commands[i].arguments,
			commands[i].summary);
	fprintf(out, "  %-9s %s\n%30scheck any NFS server, step by step\n", "ping", PING_ARGUMENTS,
		"");
	fprintf(out, "  %-9s %s\n%40stake over from the kernel's server, or go back\n", "takeover",
		TAKEOVER_ARGUMENTS, "");
	fprintf(out, "  %-37s this list; `man rnfsctl` says more\n", "help");
}

static bool check_usage(int count, char **words)
{
	for (const struct command *each = commands; each < commands + ARRAY_SIZE(commands);
	     each++) {
		if (strcmp(each->name, words[0]) != 0)
			continue;
		if (count > each->fewest && count - 1 <= each->most)
			return true;
		log_error("usage: rnfsctl %s%s%s [--json]", each->name, *each->arguments ? " " : "",
			  each->arguments);
		return false;
	}
	log_error("unknown command \"%s\"; try 'rnfsctl help'", words[0]);
	return false;
}

int main(int argc, char **argv)
{
	bool json = false, linked = strcmp(program_invocation_short_name, "exportfs") == 0;
	char default_path[PATH_MAX], **words = argv + !linked; /* the command's name comes first */
	const char *path = default_path;
	int count = linked;

	unsetenv("JOURNAL_STREAM"); /* every shell that a service starts inherits it */
	control_default_path(default_path, sizeof(default_path));

	/* Not getopt(): any other option belongs to the command. */
	for (int i = 1; i < argc; i++) {
		if (strcmp(argv[i], "--json") == 0) {
			json = true;
		} else if (strcmp(argv[i], "--socket") == 0 && i + 1 < argc) {
			path = argv[++i];
		} else if (strcmp(argv[i], "--help") == 0 && !linked) {
			print_usage(stdout);
			return EXIT_SUCCESS;
		} else if (strcmp(argv[i], "--version") == 0) {
			puts("rnfsctl " RNFSD_VERSION);
			return EXIT_SUCCESS;
		} else {
			words[count++] = argv[i];
		}
	}
	if (count > 0 && (strcmp(words[0], "help") == 0 || strcmp(words[0], "-h") == 0)) {
		print_usage(stdout);
		return EXIT_SUCCESS;
	}
	if (count > 0 && strcmp(words[0], "ping") == 0)
		return ping_main(count, words, json);
	words[count] = NULL;
	if (count > 0 && !linked && strcmp(words[0], "takeover") == 0)
		return takeover_main(count, words);
	if (linked || (count && strcmp(words[0], "exportfs") == 0))
		return exportfs_main(path, count, words, json);
	if (count == 0)
		print_usage(stderr);
	if (count == 0 || !check_usage(count, words))
		return EXIT_USAGE;
	if (strcmp(words[0], "top") == 0)
		return top_main(path, count, words, json);
	return client_run(path, count, words, json);
}
