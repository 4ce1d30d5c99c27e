#include <getopt.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/config/settings.h"
#include "rpc/util/log.h"

enum {
	EXIT_USAGE = 2
};

static const char usage[] =
	"Usage: rnfsd [OPTION]...        serve /etc/exports and /etc/exports.d\n"
	"       rnfsd DIR [OPTION]...    serve one directory\n"
	"       rnfsd --check [FILE]     check the files, and print the settings and exports\n"
	"       rnfsd --init             make the state directory, and serve nothing\n"
	"\n"
	"  --allow CLIENT     serve DIR to this host or subnet too; may be repeated\n"
	"                     (default: to this machine alone)\n"
	"  --read-only        let no client change DIR\n"
	"  --verbose          with --check, also list the settings that have their defaults\n"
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
	"  --offline          for rnfsctl: answer one command from the files, and exit\n"
	"  --force-defer MS   for tests: delay every request by MS milliseconds\n"
	"  --help, --version\n";

/* An option with the value 's' overrides the setting of its name. */
static const struct option options[] = {
	{ "config", required_argument, NULL, 'c' },
	{ "check", no_argument, NULL, 'k' },
	{ "offline", no_argument, NULL, 'o' },
	{ "verbose", no_argument, NULL, 'v' },
	{ "allow", required_argument, NULL, 'a' },
	{ "read-only", no_argument, NULL, 'r' },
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

static void add_override(struct command_line *line, const char *option, const char *setting,
			 const char *value)
{
	if (line->noverrides == MAX_OVERRIDES)
		refuse("too many options; put them in rnfsd.conf");
	line->overrides[line->noverrides++] = (struct override){ option, setting, value ?: "true" };
}

static void add_client(struct command_line *line, const char *client)
{
	size_t len = strlen(line->allow), room = sizeof(line->allow) - len;

	if (!client[strspn(client, ",")])
		refuse("--allow needs a client, such as 192.0.2.0/24");
	if (snprintf(line->allow + len, room, "%s%s", len ? "," : "", client) >= (int)room)
		refuse("too many clients for --allow; list them in an exports file");
}

static bool is_overridden(const struct command_line *line, const char *setting)
{
	for (unsigned int i = 0; i < line->noverrides; i++)
		if (strcmp(line->overrides[i].setting, setting) == 0)
			return true;
	return false;
}

/* `rnfsd --check FILE` knows the kind of file by its name. */
static void add_file_to_check(struct command_line *line, const char *file)
{
	if (access(file, R_OK)) {
		log_error("%s: cannot read it: %m", file);
		exit(EXIT_FAILURE);
	}
	if (strcmp(basename(file), "nfs.conf") == 0 || strstr(file, "nfs.conf.d/")) {
		line->nfs_conf = file;
	} else if (strstr(basename(file), ".conf") && !strstr(basename(file), "exports")) {
		if (line->config)
			refuse("give either a settings file or --config, not both");
		line->config = file;
	} else {
		if (is_overridden(line, "exports"))
			refuse("give either an exports file or --exports, not both");
		add_override(line, "check", "exports", file);
	}
}

static void take_operand(struct command_line *line, const char *path)
{
	struct stat st;

	if (line->check && (stat(path, &st) || !S_ISDIR(st.st_mode)))
		add_file_to_check(line, path);
	else
		line->directory = path;
}

static void refuse_conflicts(const struct command_line *line)
{
	if (line->init && (line->check || line->directory))
		refuse("--init takes neither --check nor a directory; name one with --state-dir");
	if (line->directory && is_overridden(line, "exports"))
		refuse("give either a directory or --exports, not both");
	if (!line->directory && (*line->allow || line->read_only))
		refuse("--allow and --read-only need a directory to serve; an exports file names "
		       "its "
		       "own clients");
	if (line->verbose && !line->check)
		refuse("--verbose goes with --check; for a fuller log, use --log-level debug");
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
		case 'o':
			line->offline = true;
			break;
		case 'v':
			line->verbose = true;
			break;
		case 'a':
			add_client(line, optarg);
			break;
		case 'r':
			line->read_only = true;
			break;
		case 'i':
			line->init = true;
			break;
		case 'd':
			add_override(line, options[index].name, "testing.defer_ms", optarg);
			break;
		case 's':
			add_override(line, options[index].name,
				     setting_find_similar(options[index].name)->name, optarg);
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
	if (optind < argc)
		take_operand(line, argv[optind]);
	refuse_conflicts(line);
}
