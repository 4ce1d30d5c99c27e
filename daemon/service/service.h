/*
 * What the daemon is serving, and the changes to it.
 *
 * A change builds its whole table first and then swaps it in. One runs at a time. It may wait
 * briefly on a disk or a name service, so it never runs on the main thread, and readers never wait
 * for it.
 */
#pragma once

#include "daemon/config/settings.h"
#include "nfs/exports/exports.h"

/* Written only before the first thread starts. */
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

/* Reads settings and exports again. Either all of it takes effect, or none. */
bool service_reload(const struct reporter *reporter);

/* Reloads on a thread of its own, reporting to the log. */
void service_reload_soon(void);

/* The table in force, for the caller to exports_free(). Any thread. */
struct exports_table *service_exports(void);

/* Any thread. */
struct service_status service_status(void);
