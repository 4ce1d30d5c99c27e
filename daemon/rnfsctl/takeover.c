/*
 * Every check comes before anything is stopped. After that, clients wait as they do for a restart,
 * and each failure says how to go on.
 */
#include "daemon/rnfsctl/takeover.h"

#include <getopt.h>
#include <sodium.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/rnfsctl/client.h"
#include "daemon/service/check.h"
#include "daemon/service/service.h"
#include "nfs/exports/check.h"
#include "nfs/fs/handle/handle.h"
#include "nfs/state/records.h"
#include "rpc/util/log.h"
#include "rpc/util/table.h"

#define RUN(...) run((const char *[]){ __VA_ARGS__, NULL })

struct options {
	bool back, dry_run, force;
};

static bool run(const char *const argv[])
{
	int status = 0;
	pid_t pid;
	int err = posix_spawnp(&pid, argv[0], NULL, NULL, (char *const *)argv, environ);

	if (err)
		log_error("cannot run %s: %s", argv[0], strerror(err));
	return !err && waitpid(pid, &status, 0) == pid && status == 0;
}

static bool fail(const char *message)
{
	log_error("%s", message);
	return false;
}

/* Logs and counts the entries of @table that have kernel_handles, or else those that lack it. */
static unsigned int count_entries(const struct exports_table *table, bool with, const char *advice)
{
	unsigned int count = 0;

	for (const struct export_config *exp = table->exports; exp < table->exports + table->count;
	     exp++) {
		for (const struct export_entry *entry = exp->entries;
		     entry < exp->entries + exp->nentries; entry++) {
			if (entry->kernel_handles != with || (entry->refer && !with))
				continue;
			log_warn("%s:%u: %s:%s %s", entry->file, entry->line, entry->client,
				 exp->path, advice);
			count++;
		}
	}
	return count;
}

/* The kernel server's table is what `exportfs -s` prints. */
static bool exports_agree(void)
{
	struct exports_table *ours = service_read_exports(true, &report_to_log);
	struct exports_table *kernel = exports_load(KERNEL_TABLE, NULL, true, &report_to_log);
	unsigned int faults = 1;

	if (ours && kernel) {
		faults = ours->refused + kernel->refused;
		faults += exports_check_against_kernel(ours, kernel, &report_to_log);
		faults += count_entries(ours, false,
					"lacks kernel_handles, so its mounts would go stale");
	}
	exports_free(ours);
	exports_free(kernel);
	return faults == 0;
}

static bool may_go_on(const struct options *options, bool agree)
{
	return agree || options->force ||
	       fail("nothing has changed; correct the above, or add --force to accept it");
}

static bool open_state(void)
{
	if (statedir_open(service_settings.state_dir) || records_start())
		return false;
	/* The names of some records are keyed hashes. */
	fs_handle_set_key(server_identity.handle_key);
	return true;
}

/* systemd runs sm-notify only once in each boot. */
static bool start_kernel_server(void)
{
	return RUN("systemctl", "enable", "--now", "nfs-server") &&
	       RUN("systemctl", "start", "rpc-statd") && RUN("sm-notify", "-f");
}

static bool take_over(const struct options *options)
{
	struct server_owner owner;
	bool agree;

	if (!kernel_server_runs())
		return fail("the kernel server is not running; just start rnfsd");
	if (!RUN("sh", "-c", "systemctl cat rnfsd.service >/dev/null"))
		return fail("rnfsd.service is not installed; see `make install`");
	agree = exports_agree();
	agree &= kernel_server_count_unserved(&service_settings) == 0;
	if (!may_go_on(options, agree) || !kernel_records_open() ||
	    !kernel_server_owner(&service_settings, &owner))
		return false;
	if (options->dry_run)
		return true;
	if (!open_state() || (owner.len && statedir_set_owner(&owner)) ||
	    !RUN("systemctl", "disable", "nfs-server"))
		return false;

	/*
	 * On its way down, lockd has statd erase each host's record, and waits a minute for each if
	 * statd has gone. So the records are read at the last moment before, and again afterwards.
	 */
	if (!kernel_records_import())
		return fail("the kernel server goes on; run `systemctl enable nfs-server`");
	log_info("stopping the kernel server");
	if (!RUN("systemctl", "stop", "nfs-server") || kernel_server_runs())
		return fail(
			"the kernel server has not stopped; see `journalctl -u nfs-server`, and "
			"run this again");
	if (!RUN("systemctl", "stop", "rpc-statd") || !kernel_records_import_latest())
		log_warn("a client that came in the last moment may lose its locks");
	statedir_unlock();
	return RUN("systemctl", "enable", "--now", "rnfsd") ||
	       fail("no server is running, and clients wait; see `journalctl -u rnfsd`, and then "
		    "start rnfsd, or run `rnfsctl takeover --back`");
}

/* The stock exportfs drops a line with an option that it does not know. */
static bool kernel_can_read_exports(void)
{
	struct exports_table *table =
		exports_load(DEFAULT_EXPORTS, DEFAULT_EXPORTS ".d", false, &report_to_log);
	bool good = table &&
		    count_entries(table, true, "has kernel_handles, which exportfs refuses") == 0;

	exports_free(table);
	return good;
}

static bool give_back(const struct options *options)
{
	if (kernel_server_runs())
		return fail("the kernel server is running already");
	if (!RUN("sh", "-c", "systemctl cat nfs-server.service | grep -q 'rpc.nfsd\\|nfsdctl'"))
		return fail("the kernel server's nfs-server.service is not installed");
	if (!may_go_on(options, kernel_can_read_exports()) || !kernel_records_open())
		return false;
	if (options->dry_run)
		return true;

	log_info("stopping rnfsd");
	if (!RUN("systemctl", "disable", "--now", "rnfsd"))
		return false;
	if (!open_state() || !kernel_records_export())
		return fail(
			"no server is running, and clients wait; correct the above, and run this "
			"again");
	return start_kernel_server() || fail("the kernel server has not started whole; see "
					     "`journalctl -u nfs-server`, start "
					     "it, and run `sm-notify -f`");
}

static bool parse(int argc, char **argv, struct options *options)
{
	static const struct option known[] = {
		{ "back", no_argument, NULL, 'b' },
		{ "dry-run", no_argument, NULL, 'n' },
		{ "force", no_argument, NULL, 'f' },
		{ "config", required_argument, NULL, 'c' },
		{ 0 },
	};

	opterr = 0;
	for (int code; (code = getopt_long(argc, argv, "", known, NULL)) != -1;) {
		if (code == '?')
			return false;
		options->back |= code == 'b';
		options->dry_run |= code == 'n';
		options->force |= code == 'f';
		if (code == 'c')
			service_command_line.config = optarg;
	}
	return optind == argc;
}

int takeover_main(int argc, char **argv)
{
	struct options options = { 0 };

	if (!parse(argc, argv, &options)) {
		log_error("usage: rnfsctl takeover " TAKEOVER_ARGUMENTS);
		return EXIT_USAGE;
	}
	if (geteuid() != 0 || sodium_init() < 0) {
		log_error(geteuid() != 0 ? "only root can change servers"
					 : "cannot start libsodium");
		return EXIT_FAILURE;
	}
	tables_start();
	if (!settings_load(&service_settings, &service_command_line, &report_to_log) ||
	    !(options.back ? give_back(&options) : take_over(&options)))
		return EXIT_FAILURE;
	if (options.dry_run)
		puts("the servers can be changed");
	else
		printf("%s is serving, and clients are reclaiming their opens and locks\n",
		       options.back ? "the kernel server" : "rnfsd");
	return EXIT_SUCCESS;
}
