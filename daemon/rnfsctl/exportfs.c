/* The flags of the stock exportfs. The daemon is sent: exportfs FLAGS OPTIONS TARGET... */
#include <getopt.h>
#include <stdlib.h>

#include "daemon/rnfsctl/client.h"
#include "rpc/util/log.h"

#define FLAGS "afirsuv"

static int usage(int status)
{
	fputs("usage: exportfs [-adfhioruvs] [host:/path]\n", stderr);
	return status;
}

static const char *find_conflict(const char *flags, bool targets)
{
	if (targets && strpbrk(flags, "ar"))
		return "extra arguments are not permitted with -a or -r";
	if (strchr(flags, 'i') && strpbrk(flags, "aru"))
		return "-i not meaningful with -a, -r or -u";
	if (strchr(flags, 'r') && strchr(flags, 'u'))
		return "-r and -u are incompatible";
	return NULL;
}

int exportfs_main(const char *path, int argc, char **argv, bool json)
{
	static const struct option long_options[] = {
		{ "debug", required_argument, NULL, 'd' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	char flags[sizeof(FLAGS)] = "", *options = "", **words;
	const char *conflict;
	int flag, count = 0, status;

	program_invocation_short_name = argv[0] = "exportfs";
	while ((flag = getopt_long(argc, argv, FLAGS "d:ho:", long_options, NULL)) != -1) {
		if (flag == 'h' || flag == '?')
			return usage(flag == 'h' ? EXIT_SUCCESS : EXIT_FAILURE);
		if (flag == 'o')
			options = optarg;
		else if (flag != 'd' && !strchr(flags, flag))
			flags[strlen(flags)] = (char)flag;
	}
	conflict = find_conflict(flags, optind < argc);
	words = conflict ? NULL : calloc(argc + 2, sizeof(*words));
	if (!words) {
		log_info("%s", conflict ?: "out of memory");
		return EXIT_FAILURE;
	}

	words[count++] = argv[0];
	words[count++] = flags;
	words[count++] = options;
	while (optind < argc)
		words[count++] = argv[optind++];
	status = client_finish(client_call(path, count, words), json);
	free(words);
	return status;
}
