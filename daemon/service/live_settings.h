/*
 * The settings that a reload changes in place, and those that it cannot.
 *
 * Whoever can take a new value while serving adds a hook. A reload prepares every hook, and then
 * either commits them all or discards them all. The calls that change anything are made within
 * service_begin_change().
 */
#pragma once

#include "daemon/config/settings.h"

struct reload_hook {
	/* The names of the settings that it applies: shell patterns, with spaces between. */
	const char *settings;

	/* Optional. Runs at every reload and dry run. It may block, and changes nothing in force.
	 */
	bool (*prepare)(const struct settings *fresh, const struct reporter *reporter);

	void (*commit)(const struct settings *fresh);

	/* Optional. Follows a prepare() that succeeded, if commit() does not. */
	void (*discard)(void);

	struct reload_hook *next;
};

/* Main thread, at start. */
void service_on_reload(struct reload_hook *hook);

enum setting_needs {
	SETTING_NEEDS_RELOAD,
	SETTING_NEEDS_UPGRADE,
	SETTING_NEEDS_RESTART,
};

/* A setting whose value in the files is not the one in force. */
struct setting_change {
	const char *name;
	struct setting_text in_force, wanted;
	enum setting_needs needs;
};

typedef void setting_change_fn(const struct setting_change *change, void *arg);

/* At start, with the settings that the daemon has started on. */
void live_settings_start(const struct settings *initial);

/* After a hand-over, which may have kept a longer lease than the settings ask for. */
void live_settings_note_lease(void);

/* After this has succeeded, one of the next two must follow. */
bool live_settings_prepare(const struct settings *fresh, const struct reporter *reporter);
void live_settings_commit(const struct settings *fresh);
void live_settings_discard(void);

/* Visits what @fresh would change. */
void live_settings_compare(const struct settings *fresh, setting_change_fn *visit, void *arg);

/* Visits what the latest reload could not apply. Any thread; @visit runs under a mutex. */
void live_settings_each_pending(setting_change_fn *visit, void *arg);

/* "`rnfsctl upgrade`", for example, to follow "needs". */
const char *setting_remedy(enum setting_needs needs);
