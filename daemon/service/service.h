/*
 * What the daemon is serving, and the changes to it.
 *
 * A change builds its whole table first and then swaps it in. One runs at a time. It may wait
 * briefly on a disk or a name service, so it never runs on the main thread, and readers never wait
 * for it.
 */
#pragma once

#include "daemon/service/live_settings.h"
#include "nfs/exports/difference.h"

/* As they were at the start. Written only before the first thread starts. */
extern struct command_line service_command_line;
extern struct settings service_settings;

struct service_status {
	int64_t started_ms;
	uint64_t reloads, failed_reloads;
	bool last_reload_failed;
	char summary[160];
};

/* Reads the exports that the settings name. NULL, with a report, if they cannot be read. */
struct exports_table *service_read_exports(bool resolve_hosts, const struct reporter *reporter);

/* Takes @table, and serves it. Call it for the first table, or within a change. */
bool service_publish(struct exports_table *table, const struct reporter *reporter);

/* Waits until no other change is under way. */
void service_begin_change(void);
void service_end_change(void);

/* Who hears what a reload changes, besides the log. */
struct reload_audience {
	setting_change_fn *on_setting;
	void (*on_entry)(const struct entry_change *change, void *arg);
	void *arg;
};

/* Reads settings and exports again. Either all takes effect, or none. @audience may be NULL. */
bool service_reload(const struct reporter *reporter, const struct reload_audience *audience);

/*
 * Does all that service_reload() does but for putting it in force. Returns the table that would be
 * served, for the caller to exports_free(), or NULL if the reload would fail.
 */
struct exports_table *service_dry_run(const struct reporter *reporter, struct settings *fresh,
				      const struct reload_audience *audience);

/* Reloads on a thread of its own, reporting to the log. */
void service_reload_soon(void);

/* The table in force, for the caller to exports_free(). Any thread. */
struct exports_table *service_exports(void);

/* Any thread. */
struct service_status service_status(void);
