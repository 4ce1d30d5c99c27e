/*
 * `rnfsctl explain ADDRESS PATH [FLAVOR]`: follows the steps that MOUNT takes for that client, and
 * says what decided. The name service is asked afresh. It fails unless the client is admitted.
 */
#include <stdarg.h>
#include <sys/stat.h>

#include "daemon/control/control.h"
#include "daemon/service/service.h"
#include "nfs/fs/fs.h"
#include "rpc/gss/gss.h"

struct verdict {
	const char *flavor; /* the one asked about; NULL for the first that works */
	const struct export_config *exp;
	const struct export_entry *entry; /* the one that decided, if any did */
	bool admitted, closed;
	char reason[3 * PATH_MAX];
};

static PRINTF_LIKE(2) void because(struct verdict *verdict, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(verdict->reason, sizeof(verdict->reason), format, args);
	va_end(args);
}

/* The deepest export around @path that does not turn the client away; else the deepest of all. */
static int choose_export(const struct exports_table *table, const char *path,
			 const union net_addr *addr, struct verdict *verdict)
{
	char prefix[2 * PATH_MAX];

	snprintf(prefix, sizeof(prefix), "%s", path);
	for (;;) {
		const struct export_config *exp = exports_find(table, prefix);
		int err = exp ? exports_match_address(exp, addr, &verdict->entry) : -EACCES;
		char *slash = strrchr(prefix, '/');

		if (err != -EACCES || !verdict->exp)
			verdict->exp = exp;
		verdict->closed = exports_closed(table, prefix);
		if (err != -EACCES || verdict->closed || !prefix[1])
			return err;
		slash[slash == prefix] = '\0';
	}
}

/* NULL, with the reason in @verdict, if there is none. */
static const struct export_flavor *usable_flavor(struct verdict *verdict)
{
	const struct export_entry *entry = verdict->entry;
	struct rpcsec_complaint why_not;

	because(verdict, "the entry's sec= does not list %s", verdict->flavor ?: "any flavor");
	for (unsigned int i = 0; i < entry->nflavors; i++) {
		const struct export_flavor *flavor = &entry->flavors[i];
		const char *name = options_flavor_name(flavor->flavor);

		if (verdict->flavor && strcmp(verdict->flavor, name) != 0)
			continue;
		if (!rpc_is_kerberos(flavor->flavor) ||
		    rpcsec_check_keytab(nfs_settings.keytab, &why_not))
			return flavor;
		because(verdict, "sec=%s admits nobody: %s", name, why_not.text);
	}
	return NULL;
}

static const char *describe_proof(const struct export_flavor *flavor)
{
	if (rpc_is_kerberos(flavor->flavor))
		return "with a Kerberos ticket";
	return flavor->secure ? "from a port below 1024 or over RDMA" : "from any port";
}

static void judge_entry(const char *path, struct verdict *verdict)
{
	const struct export_entry *entry = verdict->entry;
	const struct export_flavor *flavor = usable_flavor(verdict);
	const char *mountpoint = entry->mountpoint_path ?: verdict->exp->path;
	struct stat st;

	if (!flavor)
		return;
	if (entry->refer) {
		because(verdict, "NFSv4 is referred to %s, and NFSv3 is refused", entry->locations);
	} else if (entry->mountpoint && !fs_is_mount_point(mountpoint)) {
		because(verdict, "nothing is mounted on %s, as \"mountpoint\" demands", mountpoint);
	} else if (stat(path, &st)) {
		because(verdict, "%s: %m", path);
	} else if (!S_ISDIR(st.st_mode)) {
		because(verdict, "%s is not a directory", path);
	} else {
		verdict->admitted = true;
		because(verdict, "%s, %s, %s, under sec=%s",
			flavor->read_only ? "read-only" : "read-write",
			flavor->all_squash || flavor->flavor == RPC_AUTH_NONE
				? "every user squashed"
			: flavor->root_squash ? "root squashed"
					      : "root trusted",
			describe_proof(flavor), options_flavor_name(flavor->flavor));
	}
}

static void judge(const struct exports_table *table, const char *path, const union net_addr *addr,
		  struct verdict *verdict)
{
	int err = choose_export(table, path, addr, verdict);

	if (!verdict->exp || verdict->closed)
		because(verdict, "%s is not exported%s", path,
			table->refused ? "; `rnfsd --check` lists the lines that were refused"
				       : "");
	else if (err == -EACCES)
		because(verdict, "unmatched host: no entry for %s covers %s", verdict->exp->path,
			addr_host(addr).text);
	else if (err)
		because(verdict,
			"the name service cannot say whether %s covers %s, so the client is told "
			"to retry",
			verdict->entry->client, addr_host(addr).text);
	else
		judge_entry(path, verdict);
}

static void show_entry(FILE *out, json_t *list, const struct export_config *exp,
		       const struct export_entry *entry)
{
	fprintf(out, entry->line ? "  %s:%u: " : "  %s: ", entry->file, entry->line);
	exports_print_word(exp->path, out);
	fprintf(out, " %s(", entry->client);
	exports_print_options(entry, true, out);
	fputs(")\n", out);
	json_array_append_new(list, describe_entry(exp, entry));
}

static void show(struct command *command, const struct verdict *verdict)
{
	const struct export_config *exp = verdict->exp;
	json_t *entries = json_array();

	fprintf(command->text, "%s: %s\n", verdict->admitted ? "admitted" : "refused",
		verdict->reason);
	for (unsigned int i = 0; exp && i < exp->nentries; i++)
		if (!verdict->entry || verdict->entry == &exp->entries[i])
			show_entry(command->text, entries, exp, &exp->entries[i]);
	json_object_update_new(command->result,
			       json_pack("{sb so so}", "admitted", verdict->admitted, "reason",
					 json_text(verdict->reason), "entries", entries));
}

bool command_explain(struct command *command)
{
	struct verdict verdict = { .flavor = command->argc > 3 ? command->argv[3] : NULL };
	struct exports_table *table;
	char path[2 * PATH_MAX];
	union net_addr addr;

	if (!addr_parse(command->argv[1], &addr))
		return report(&command->to_caller, LOG_ERR,
			      "\"%s\" is not an address; give the client's, as in 192.0.2.1",
			      command->argv[1]);
	if (command->argv[2][0] != '/' || strlen(command->argv[2]) >= PATH_MAX)
		return report(
			&command->to_caller, LOG_ERR,
			"give the absolute path that the client mounts, of less than %d bytes",
			PATH_MAX);
	table = service_exports();
	exports_locate(table, command->argv[2], path);
	judge(table, path, &addr, &verdict);
	show(command, &verdict);
	exports_free(table);
	return verdict.admitted;
}
