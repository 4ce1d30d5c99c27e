/* One change of the service runs at a time, and that covers the variables here. */
#include "daemon/service/audit_setting.h"

#include "daemon/service/live_settings.h"
#include "daemon/service/service.h"
#include "nfs/audit/log.h"

static char in_force[SETTING_MAX_TEXT];
static const char *wanted = in_force; /* during a reload, its new value */

static bool prepare(const struct settings *fresh, const struct reporter *reporter)
{
	wanted = fresh->audit_log;
	return true;
}

static void discard(void)
{
	wanted = in_force;
}

static void commit(const struct settings *fresh)
{
	memcpy(in_force, fresh->audit_log, sizeof(in_force));
	wanted = in_force;
}

void audit_setting_start(void)
{
	static struct reload_hook hook = {
		.settings = "audit_log",
		.prepare = prepare,
		.commit = commit,
		.discard = discard,
	};

	commit(&service_settings);
	service_on_reload(&hook);
}

/* A log that is in use may be failing, and must not stop a change that takes load off it. */
bool audit_setting_apply(const struct exports_table *table, const struct reporter *reporter)
{
	static char in_use[SETTING_MAX_TEXT];
	int err;

	if (!exports_are_audited(table) || strcmp(wanted, in_use) == 0)
		return true;
	err = audit_log_check(wanted) ?: audit_log_use(wanted);
	if (err)
		return report(reporter, LOG_ERR, "audit_log: cannot write to %s: %s", wanted,
			      strerror(-err));
	snprintf(in_use, sizeof(in_use), "%s", wanted);
	return true;
}
