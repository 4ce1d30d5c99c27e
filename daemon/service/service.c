#include "daemon/service/service.h"

#include <inttypes.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "daemon/service/audit_setting.h"
#include "nfs/common/awaited.h"
#include "nfs/common/export_set.h"
#include "nfs/exports/probe.h"
#include "rpc/sched/thread.h"
#include "rpc/upcall/upcall.h"
#include "rpc/util/log.h"
#include "rpc/util/mutex.h"
#include "xprt/rdma/addresses.h"

struct command_line service_command_line;
struct settings service_settings;

static atomic_bool reload_queued;

static struct mutex mutex = MUTEX_INIT(RANK_LEAF);
static pthread_cond_t change_ended = PTHREAD_COND_INITIALIZER;
static bool changing;
static struct exports_table *current;
static struct service_status status;

/* The `exports` setting of the latest reload, or "" before the first. */
static char exports_file[SETTING_MAX_TEXT];

void service_begin_change(void)
{
	mutex_lock(&mutex);
	while (changing)
		mutex_wait(&mutex, &change_ended);
	changing = true;
	mutex_unlock(&mutex);
}

void service_end_change(void)
{
	mutex_lock(&mutex);
	changing = false;
	pthread_cond_signal(&change_ended);
	mutex_unlock(&mutex);
}

struct exports_table *service_exports(void)
{
	struct exports_table *table;

	mutex_lock(&mutex);
	table = exports_hold(current);
	mutex_unlock(&mutex);
	return table;
}

static void summarise(struct service_status *copy, const struct exports_table *table)
{
	unsigned int awaited = nfs_awaited_count();
	size_t len, size = sizeof(copy->summary);
	char *summary = copy->summary;

	len = snprintf(summary, size, "serving %zu export%s", table->count,
		       table->count == 1 ? "" : "s");
	if (awaited)
		len += snprintf(summary + len, size - len, "; %u awaited", awaited);
	if (table->refused)
		len += snprintf(summary + len, size - len, "; %u line%s refused", table->refused,
				table->refused == 1 ? "" : "s");
	if (copy->last_reload_failed)
		snprintf(summary + len, size - len, "; the last reload failed and changed nothing");
}

struct service_status service_status(void)
{
	struct service_status copy;

	mutex_lock(&mutex);
	copy = status;
	if (current)
		summarise(&copy, current);
	mutex_unlock(&mutex);
	return copy;
}

static void announce(void)
{
	sd_notifyf(0, "STATUS=%s", service_status().summary);
}

struct address_list {
	char text[PATH_MAX / 2];
};

static void list_address(union net_addr addr, void *arg)
{
	struct address_list *list = arg;
	size_t len = strlen(list->text);

	if (len + sizeof(struct addr_text) < sizeof(list->text))
		snprintf(list->text + len, sizeof(list->text) - len, ",%s", addr_host(&addr).text);
}

/* RDMA has no loopback device, so over it this machine calls from an address of its own. */
static struct exports_table *export_directory(const struct reporter *reporter)
{
	struct address_list own;

	snprintf(own.text, sizeof(own.text), "%s", service_settings.listen);
	if (service_settings.rdma) {
		rdma_each_local_addr(AF_INET, list_address, &own);
		rdma_each_local_addr(AF_INET6, list_address, &own);
	}
	return exports_for_directory(service_command_line.directory, own.text,
				     service_command_line.allow, service_command_line.read_only,
				     reporter);
}

static struct exports_table *read_exports(const char *file, bool resolve_hosts,
					  const struct reporter *reporter)
{
	char dir[PATH_MAX];

	if (service_command_line.directory)
		return export_directory(reporter);

	snprintf(dir, sizeof(dir), "%s.d", file);
	if (strcmp(file, DEFAULT_EXPORTS) == 0 && access(file, F_OK) != 0 && errno == ENOENT) {
		report(reporter, LOG_WARNING,
		       "%s does not exist; list directories there, or run "
		       "`rnfsd DIR`",
		       file);
		file = NULL;
	}
	return exports_load(file, dir, resolve_hosts, reporter);
}

struct exports_table *service_read_exports(bool resolve_hosts, const struct reporter *reporter)
{
	return read_exports(*exports_file ? exports_file : service_settings.exports, resolve_hosts,
			    reporter);
}

bool service_publish(struct exports_table *table, const struct reporter *reporter)
{
	struct exports_table *old;
	int err;

	if (!audit_setting_apply(table, reporter)) {
		exports_free(table);
		return false;
	}
	err = nfs_set_exports(exports_hold(table));
	if (err) {
		exports_free(table);
		return report(reporter, LOG_ERR, "cannot serve the exports: %s", strerror(-err));
	}
	upcall_expire_all();
	exports_prefetch(table);

	mutex_lock(&mutex);
	old = current;
	current = table;
	if (!old)
		status.started_ms = clock_ms();
	mutex_unlock(&mutex);
	if (!old) {
		live_settings_start(&service_settings);
		path_probe_hurry();
		nfs_awaited_watch(announce);
	}
	announce();
	exports_free(old);
	return true;
}

/* Returns the new table, with the hooks prepared for @fresh; or NULL. */
static struct exports_table *prepare(struct settings *fresh, const struct reporter *reporter)
{
	struct exports_table *table;

	if (!settings_load(fresh, &service_command_line, reporter))
		return NULL;
	table = read_exports(fresh->exports, false, reporter);
	if (table && !table->refused && live_settings_prepare(fresh, reporter))
		return table;
	exports_free(table);
	return NULL;
}

static void tell_changes(const struct reload_audience *audience, const struct settings *fresh,
			 const struct exports_table *old, const struct exports_table *new)
{
	live_settings_compare(fresh, audience->on_setting, audience->arg);
	exports_each_change(old, new, audience->on_entry, audience->arg);
}

static void log_setting(const struct setting_change *change, void *reporter)
{
	if (change->needs == SETTING_NEEDS_RELOAD)
		log_info("%s is now %s, and was %s", change->name, change->wanted.text,
			 change->in_force.text);
	else
		report(reporter, LOG_WARNING, "the new value of %s needs %s", change->name,
		       setting_remedy(change->needs));
}

static bool reload(const struct reporter *reporter, const struct reload_audience *audience)
{
	struct settings fresh;
	struct exports_table *old, *table = prepare(&fresh, reporter);
	bool good;

	if (!table)
		return false;
	old = service_exports();
	good = service_publish(exports_hold(table), reporter);
	if (good) {
		live_settings_compare(&fresh, log_setting,
				      (void *)(audience ? &report_to_log : reporter));
		if (audience)
			tell_changes(audience, &fresh, old, table);
		live_settings_commit(&fresh);
		memcpy(exports_file, fresh.exports, sizeof(exports_file));
	} else {
		live_settings_discard();
	}
	exports_free(old);
	exports_free(table);
	return good;
}

struct exports_table *service_dry_run(const struct reporter *reporter, struct settings *fresh,
				      const struct reload_audience *audience)
{
	struct exports_table *table;

	service_begin_change();
	table = prepare(fresh, reporter);
	if (table) {
		live_settings_discard();
		tell_changes(audience, fresh, current, table);
	}
	service_end_change();
	return table;
}

bool service_reload(const struct reporter *reporter, const struct reload_audience *audience)
{
	bool good;

	service_begin_change();
	reload_queued = false;
	sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%" PRId64, clock_ns() / 1000);
	good = reload(reporter, audience);

	mutex_lock(&mutex);
	status.reloads++;
	status.failed_reloads += !good;
	status.last_reload_failed = !good;
	mutex_unlock(&mutex);
	announce();
	sd_notify(0, "READY=1");

	if (good)
		log_info("reloaded: %s", service_status().summary);
	else
		report(reporter, LOG_ERR,
		       "reload failed: nothing changed, and the previous exports "
		       "stay in force");
	service_end_change();
	return good;
}

static void *reload_thread(void *unused)
{
	service_reload(&report_to_log, NULL);
	return NULL;
}

void service_reload_soon(void)
{
	int err;

	/* One that has yet to read the files serves this request too. */
	if (atomic_exchange(&reload_queued, true))
		return;
	err = thread_spawn(reload_thread, NULL);
	if (err) {
		reload_queued = false;
		log_error("reload failed: cannot start a thread: %s", strerror(-err));
	}
}
