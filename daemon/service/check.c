#include "daemon/service/check.h"

#include <stdlib.h>

#include "daemon/service/certificates.h"
#include "daemon/service/service.h"
#include "nfs/exports/check.h"
#include "rpc/gss/gss.h"
#include "rpc/util/log.h"
#include "rpc/util/text.h"

#define KERNEL_THREADS "/proc/fs/nfsd/threads"

static const struct export_entry *find_kerberos_entry(const struct exports_table *table)
{
	for (const struct export_config *exp = table->exports; exp < table->exports + table->count;
	     exp++) {
		for (const struct export_entry *entry = exp->entries;
		     entry < exp->entries + exp->nentries; entry++) {
			for (unsigned int i = 0; i < entry->nflavors; i++)
				if (rpc_is_kerberos(entry->flavors[i].flavor))
					return entry;
		}
	}
	return NULL;
}

static void check_keytab(const struct exports_table *table)
{
	const struct export_entry *entry = find_kerberos_entry(table);
	struct rpcsec_complaint why_not;

	if (entry && !rpcsec_check_keytab(service_settings.nfs.keytab, &why_not))
		log_warn("%s:%u: Kerberos would admit nobody: %s", entry->file, entry->line,
			 why_not.text);
}

static void check_xprtsec(const struct exports_table *table)
{
	struct tls_complaint why_not;

	for (const struct export_config *exp = table->exports; exp < table->exports + table->count;
	     exp++) {
		for (const struct export_entry *entry = exp->entries;
		     entry < exp->entries + exp->nentries; entry++) {
			if (!export_entry_admits(entry, XPRTSEC_NONE) &&
			    !tls_is_usable(!export_entry_admits(entry, XPRTSEC_TLS), &why_not))
				log_warn("%s:%u: xprtsec= would admit nobody: %s", entry->file,
					 entry->line, why_not.text);
		}
	}
}

bool kernel_server_runs(void)
{
	char *threads;
	bool runs = text_read(KERNEL_THREADS, &threads) == 0 && strtoul(threads, NULL, 10) > 0;

	free(threads);
	return runs;
}

static void compare_with_kernel(const struct exports_table *table)
{
	struct exports_table *kernel = exports_load(KERNEL_TABLE, NULL, true, &report_to_nobody);

	if (!kernel)
		log_warn("the kernel server is running, but its table in " KERNEL_TABLE
			 " cannot be read");
	else if (exports_check_against_kernel(table, kernel, &report_to_log) == 0 &&
		 !kernel->refused)
		log_info("the kernel server is running, and exports the same");
	else if (kernel->refused)
		log_warn("the kernel server has entries that rnfsd would refuse; see "
			 "`rnfsd --check " KERNEL_TABLE "`");
	exports_free(kernel);
}

static void warn_of_surprises(const struct exports_table *table)
{
	char dir[PATH_MAX];

	snprintf(dir, sizeof(dir), "%s.d", service_settings.exports);
	exports_check_unread(dir, &report_to_log);
	exports_check_shadows(table, &report_to_log);
	check_keytab(table);
	check_xprtsec(table);
	if (kernel_server_runs())
		compare_with_kernel(table);
}

bool service_check(void)
{
	struct exports_table *table;
	bool good;

	settings_print(&service_settings, service_command_line.verbose, stdout);
	fflush(stdout);
	table = service_read_exports(true, &report_to_log);
	good = certificates_start(&report_to_log) && table && !table->refused && !table->warnings;
	if (table) {
		exports_report_closed(table, &report_to_log);
		if (!service_command_line.directory)
			warn_of_surprises(table);
		exports_print(table, stdout);
	}
	exports_free(table);
	if (fflush(stdout) || ferror(stdout)) {
		log_error("cannot print the table: %m");
		good = false;
	}
	return good;
}
