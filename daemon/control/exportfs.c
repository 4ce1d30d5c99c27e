/*
 * The daemon's side of exportfs. Its arguments are the flags, the options and the targets, which
 * rnfsctl has sorted out. Output and exit status are the stock tool's.
 */
#include <stdlib.h>

#include "daemon/control/control.h"
#include "daemon/control/export_edits.h"
#include "daemon/service/listeners.h"
#include "daemon/service/service.h"
#include "nfs/exports/edit.h"
#include "rpc/util/log.h"

enum {
	FIRST_TARGET = 3,
	PATH_COLUMN = 14,
};

struct exportfs {
	struct command *command;
	const char *flags, *options;
	struct export_target *targets;
	size_t count;
};

static bool has(const struct exportfs *call, char flag)
{
	return strchr(call->flags, flag);
}

static json_t *options_text(const struct export_entry *entry)
{
	char *text = exports_options_text(entry);
	json_t *string = text ? json_text(text) : NULL;

	free(text);
	return string;
}

json_t *describe_entry(const struct export_config *exp, const struct export_entry *entry)
{
	return json_pack("{so so so so si}", "path", json_text(exp->path), "client",
			 json_text(entry->client), "options", options_text(entry), "file",
			 json_text(entry->file), "line", entry->line);
}

static void print_entry(const struct exportfs *call, const struct export_config *exp,
			const struct export_entry *entry)
{
	FILE *out = call->command->text;

	if (has(call, 's')) {
		exports_print_word(exp->path, out);
		fprintf(out, "  %s", entry->client);
	} else {
		fprintf(out, "%-*s%s%s", PATH_COLUMN, exp->path,
			strlen(exp->path) > PATH_COLUMN ? "\n\t\t" : "\t",
			strcmp(entry->client, "*") == 0 ? "<world>" : entry->client);
	}
	if (has(call, 's') || has(call, 'v')) {
		fputc('(', out);
		exports_print_options(entry, true, out);
		fputc(')', out);
	}
	fputc('\n', out);
}

/* Takes @live. */
static bool list(const struct exportfs *call, struct exports_table *live)
{
	struct exports_table *table = exports_canonical(live);
	json_t *entries;

	exports_free(live);
	if (!table)
		return report(&call->command->to_caller, LOG_ERR, "out of memory");
	entries = json_array();
	for (size_t i = 0; i < table->count; i++) {
		const struct export_config *exp = &table->exports[i];

		for (unsigned int j = 0; j < exp->nentries; j++) {
			print_entry(call, exp, &exp->entries[j]);
			json_array_append_new(entries, describe_entry(exp, &exp->entries[j]));
		}
	}
	json_object_set_new(call->command->result, "exports", entries);
	exports_free(table);
	return true;
}

static void announce(const struct exportfs *call, const char *client, const char *path)
{
	const char *verb = has(call, 'u') ? "unexporting" : "exporting";

	if (call->count)
		log_info("%s %s:%s", verb, client, path);
	if (has(call, 'v'))
		fprintf(call->command->text, "%s %s:%s\n", verb, client, path);
}

static void announce_table(const struct exportfs *call, const struct exports_table *table)
{
	for (size_t i = 0; i < table->count; i++)
		for (unsigned int j = 0; j < table->exports[i].nentries; j++)
			announce(call, table->exports[i].entries[j].client, table->exports[i].path);
}

/* Takes @table, which may be NULL. As with the stock tool, a warning is also a failure. */
static bool publish(const struct exportfs *call, struct exports_table *table)
{
	bool clean = table && !table->warnings;

	if (!table)
		return report(&call->command->to_caller, LOG_ERR, "nothing changed");
	if (!service_publish(table, &call->command->to_both))
		return false;
	for (size_t i = 0; i < call->count; i++)
		announce(call, call->targets[i].client, call->targets[i].path);
	return clean;
}

/* An edit leaves the paths of refused lines out of service, and the status must still say so. */
static bool publish_edit(const struct exportfs *call, const struct exports_table *live,
			 struct exports_table *table)
{
	if (table)
		table->refused = live->refused;
	return publish(call, table);
}

static bool reexport(const struct exportfs *call)
{
	struct exports_table *table;
	bool clean;

	if (!service_reload(&call->command->to_both, NULL))
		return false;
	table = service_exports();
	announce_table(call, table);
	clean = !table->warnings;
	exports_free(table);
	return clean;
}

static bool export_all(const struct exportfs *call, const struct exports_table *live)
{
	const struct reporter *to = &call->command->to_caller;
	struct exports_table *files = service_read_exports(false, to);
	bool good = publish(call, files && !files->refused ? exports_merge(files, live, to) : NULL);

	if (files && good) {
		announce_table(call, files);
		good = !files->warnings;
	}
	exports_free(files);
	return good;
}

static void pass_errors(void *context, int level, const char *message)
{
	if (level <= LOG_ERR)
		report(context, level, "%s", message);
}

static bool export_targets(const struct exportfs *call, const struct exports_table *live)
{
	struct reporter *to = &call->command->to_caller, errors = { pass_errors, to };
	struct exports_table *files = has(call, 'i') ? NULL : service_read_exports(false, &errors);
	bool good;

	if (has(call, 'i') || (files && !files->refused))
		good = publish_edit(
			call, live,
			exports_add(live, files, call->targets, call->count, call->options, to));
	else
		good = report(to, LOG_ERR,
			      "nothing changed; correct the files, or pass -i to ignore them");
	exports_free(files);
	return good;
}

/* Sets *@changed if a new table is in force, which can be so after a warning too. */
static bool change(const struct exportfs *call, bool *changed)
{
	const struct reporter *to = &call->command->to_caller;
	struct exports_table *live, *after;
	bool good;

	service_begin_change();
	live = service_exports();
	if (has(call, 'a') && has(call, 'u')) {
		log_info("unexporting everything");
		good = publish(call, exports_merge(NULL, NULL, to));
	} else if (has(call, 'a')) {
		good = export_all(call, live);
	} else if (has(call, 'u') || !call->count) {
		/* For -f nothing is removed: any new table expires the name service's answers. */
		good = publish_edit(call, live,
				    exports_remove(live, call->targets, call->count, to));
	} else {
		good = export_targets(call, live);
	}
	after = service_exports();
	*changed = after != live;
	if (*changed)
		export_edits_note(&(struct export_edit){ call->flags, call->options, call->targets,
							 call->count });
	exports_free(after);
	exports_free(live);
	service_end_change();
	return good;
}

bool exportfs_repeat(const struct export_edit *edit)
{
	struct reporter errors = { pass_errors, (void *)&report_to_log };
	struct command command = { .to_caller = errors,
				   .to_both = errors,
				   .text = fopen("/dev/null", "we") };
	struct exportfs call = { &command, edit->flags, edit->options, edit->targets, edit->count };
	bool changed = false;

	/* What was unexported may since have left the files. */
	if (has(&call, 'u'))
		command.to_caller = report_to_nobody;
	if (command.text) {
		change(&call, &changed);
		fclose(command.text);
	}
	if (!changed)
		log_error("cannot repeat a change that exportfs has made; `rnfsctl reload` gives "
			  "those up");
	return changed;
}

/*
 * With no server, the stock tool checks the files and succeeds, and so lets a script set a machine
 * up before it starts one. That must not pass for a change to a server that was merely not reached.
 */
static bool run_offline(const struct exportfs *call)
{
	const struct reporter *to = &call->command->to_caller;
	struct exports_table *files;
	bool good;

	if (listen_port_is_taken(service_settings.port))
		return report(to, LOG_ERR,
			      "nothing changed: a server holds port %u, but is no rnfsd that this "
			      "user can reach; if it is one, try as root, or with --socket %s",
			      service_settings.port, service_settings.control_socket);
	if (has(call, 'u') || (has(call, 'f') && !strpbrk(call->flags, "ar") && !call->count))
		return true;
	if (call->count)
		return report(to, LOG_ERR,
			      "rnfsd is not running; start it first, or add the entry to %s",
			      service_settings.exports);
	files = service_read_exports(false, to);
	if (!files)
		return false;
	if (!strpbrk(call->flags, "ar")) {
		report(to, LOG_INFO, "rnfsd is not running; this is what it would serve");
		return list(call, files);
	}
	announce_table(call, files);
	good = !files->refused && !files->warnings;
	exports_free(files);
	return good;
}

/* "host:/path", or for IPv6 "[address]:/path" and "[address]/prefix:/path". Overwrites @word. */
static bool split_target(char *word, struct export_target *target)
{
	char *colon = strstr(word, ":/"), *close = strchr(word, ']');

	/* In "2001:db8::/48:/path", the first of these belongs to the subnet. */
	if (colon && colon > word && colon[-1] == ':' && colon[2] >= '0' && colon[2] <= '9')
		colon = strstr(colon + 1, ":/");
	if (!colon || strlen(colon) > PATH_MAX)
		return false;
	*colon = '\0';
	if (word[0] == '[' && close && close < colon && strchr(word, ':')) {
		memmove(close, close + 1, strlen(close));
		word++;
	}
	*target = (struct export_target){ word, colon + 1 };
	return true;
}

bool command_exportfs(struct command *command)
{
	struct exportfs call = {
		.command = command,
		.flags = command->argv[1],
		.options = command->argv[2],
		.targets = calloc(command->argc, sizeof(*call.targets)),
		.count = command->argc - FIRST_TARGET,
	};
	bool good = true, changed;

	if (!call.targets)
		return report(&command->to_caller, LOG_ERR, "out of memory");

	for (size_t i = 0; good && i < call.count; i++) {
		char *word = command->argv[FIRST_TARGET + i];

		if (has(&call, 'u') && word[0] == '/' && strlen(word) < PATH_MAX)
			call.targets[i] = (struct export_target){ EXPORT_ALL_CLIENTS, word };
		else if (!split_target(word, &call.targets[i]))
			good = report(&command->to_caller, LOG_ERR, "Invalid export syntax: %s",
				      word);
	}
	if (good && service_command_line.offline)
		good = run_offline(&call);
	else if (good && has(&call, 'r'))
		good = reexport(&call);
	else if (good)
		good = call.count || has(&call, 'a') || has(&call, 'f')
			       ? change(&call, &changed)
			       : list(&call, service_exports());
	free(call.targets);
	return good;
}
