#include <getopt.h>
#include <stdlib.h>

#include "daemon/config/settings.h"
#include "rpc/util/log.h"

enum {
	EXIT_USAGE = 2
};

static const char usage[] =
	"Usage: rnfsd [OPTION]...        serve /etc/exports and /etc/exports.d\n"
	"       rnfsd DIR [OPTION]...    serve one directory to this machine\n"
	"       rnfsd --check            check the files, and print the exports table\n"
	"       rnfsd --init             make the state directory, and serve nothing\n"
	"\n"
	"  --config FILE      settings (default: /etc/rnfsd.conf, if it exists)\n"
	"  --exports FILE     read FILE and FILE.d/*.exports (default: /etc/exports)\n"
	"  --state-dir DIR    what must outlive a restart (default: /var/lib/rnfsd)\n"
	"  --listen ADDR      an address to listen on; may be repeated (default: all)\n"
	"  --port N           the NFS port (default: 2049)\n"
	"  --mount-port N     the MOUNT port (default: 20048)\n"
	"  --rdma             serve over RDMA too\n"
	"  --rdma-port N      the RDMA port (default: 20049)\n"
	"  --udp              serve NFSv3 over UDP too\n"
	"  --lease S          the NFSv4 lease, in seconds (default: 90)\n"
	"  --grace S          the grace period after a restart, in seconds (default: 90 or\n"
	"                     the previous lease, whichever is longer)\n"
	"  --log-level LEVEL  error, warning, info or debug (default: info)\n"
	"  --force-defer MS   for tests: park every request for MS milliseconds\n"
	"  --help, --version\n";

/* An option with the value 's' overrides the setting of its name. */
static const struct option options[] = {
	{ "config", required_argument, NULL, 'c' },
	{ "check", no_argument, NULL, 'k' },
	{ "init", no_argument, NULL, 'i' },
	{ "help", no_argument, NULL, 'h' },
	{ "version", no_argument, NULL, 'V' },
	{ "force-defer", required_argument, NULL, 'd' },
	{ "exports", required_argument, NULL, 's' },
	{ "state-dir", required_argument, NULL, 's' },
	{ "listen", required_argument, NULL, 's' },
	{ "port", required_argument, NULL, 's' },
	{ "mount-port", required_argument, NULL, 's' },
	{ "rdma", no_argument, NULL, 's' },
	{ "rdma-port", required_argument, NULL, 's' },
	{ "udp", no_argument, NULL, 's' },
	{ "lease", required_argument, NULL, 's' },
	{ "grace", required_argument, NULL, 's' },
	{ "log-level", required_argument, NULL, 's' },
	{ 0 },
};

static _Noreturn void refuse(const char *reason)
{
	if (reason)
		log_error("%s", reason);
	fputs("Try 'rnfsd --help'.\n", stderr);
	exit(EXIT_USAGE);
}

static void add_override(struct command_line *line, const char *option, const char *setting)
{
	if (line->noverrides == MAX_OVERRIDES)
		refuse("too many options; put them in rnfsd.conf");
	line->overrides[line->noverrides++] =
		(struct override){ option, setting, optarg ?: "true" };
}

void command_line_parse(int argc, char **argv, struct command_line *line)
{
	int index, code;

	*line = (struct command_line){ 0 };
	while ((code = getopt_long(argc, argv, "hV", options, &index)) != -1) {
		switch (code) {
		case 'c':
			line->config = optarg;
			break;
		case 'k':
			line->check = true;
			break;
		case 'i':
			line->init = true;
			break;
		case 'd':
			add_override(line, options[index].name, "testing.defer_ms");
			break;
		case 's':
			add_override(line, options[index].name,
				     setting_find_similar(options[index].name)->name);
			break;
		case 'h':
			fputs(usage, stdout);
			exit(EXIT_SUCCESS);
		case 'V':
			puts("rnfsd " RNFSD_VERSION);
			exit(EXIT_SUCCESS);
		default:
			refuse(NULL);
		}
	}
	if (argc - optind > 1)
		refuse("only one directory can be named; list more in an exports file");
	line->directory = argv[optind];
	if (line->init && (line->check || line->directory))
		refuse("--init takes neither --check nor a directory; name one with --state-dir");
	for (unsigned int i = 0; i < line->noverrides; i++)
		if (line->directory && strcmp(line->overrides[i].setting, "exports") == 0)
			refuse("give either a directory or --exports, not both");
}
