/* `rnfsctl audit [PATH]`: prints the lines of the audit log as they are made. */
#include "daemon/control/follow.h"
#include "daemon/service/service.h"
#include "nfs/audit/log.h"
#include "nfs/exports/probe.h"

struct watch {
	struct command *command;
	json_t *path; /* as the log spells it; NULL for every line */
};

static const char *text_at(const json_t *line, const char *key)
{
	return json_string_value(json_object_get(line, key));
}

/* A file whose path is not known may lie anywhere in its export. */
static bool concerns(const json_t *line, const char *wanted)
{
	const char *path = text_at(line, "path"), *new_path = text_at(line, "new_path");
	const char *export = text_at(line, "export");

	if (!path && !export)
		return true;
	if (!path && (path_is_within(export, wanted) || path_is_within(wanted, export)))
		return true;
	return (path && path_is_within(path, wanted)) ||
	       (new_path && path_is_within(new_path, wanted));
}

/* The time, the event and the result, and then the other members with their keys. */
static void describe(json_t *line, FILE *out)
{
	unsigned int index = 0;
	const char *key;
	json_t *value;

	json_object_foreach(line, key, value) {
		const char *text = json_string_value(value);

		fputs(index > 0 ? " " : "", out);
		if (index++ > 1 && strcmp(key, "result") != 0)
			fprintf(out, "%s=", key);
		if (text && !strpbrk(text, " \""))
			fputs(text, out);
		else
			json_dumpf(value, out, JSON_ENCODE_ANY);
	}
}

static void show(struct slice record, void *context)
{
	const struct watch *watch = context;
	json_t *line = json_loadb((const char *)record.data, record.len, 0, NULL);
	char *text = NULL;
	size_t size;
	FILE *out;

	/* An inode number past the range of a signed one is then shown roughly. */
	line = line
		       ?: json_loadb((const char *)record.data, record.len, JSON_DECODE_INT_AS_REAL,
				     NULL);
	if (!line || (watch->path && !concerns(line, text_at(watch->path, "path")))) {
		json_decref(line);
		return;
	}
	out = open_memstream(&text, &size);
	if (out) {
		describe(line, out);
		fclose(out);
	}
	command_emit(watch->command, line, text ?: "");
	free(text);
}

static json_t *spell_as_logged(const char *path)
{
	struct path_probe probe;
	struct audit_line line;
	struct slice bytes;
	json_t *spelt;

	path_probe(path, &probe);
	audit_line_begin(&line, "watch");
	audit_line_text(&line, "path", probe.real);
	bytes = audit_line_end(&line);
	spelt = json_loadb((const char *)bytes.data, bytes.len, 0, NULL);
	audit_line_free(&line);
	return spelt;
}

bool command_audit(struct command *command)
{
	const char *path = command->argc > 1 ? command->argv[1] : NULL;
	struct watch watch = { .command = command };
	struct exports_table *table = service_exports();
	bool good = exports_are_audited(table);

	exports_free(table);
	if (!good)
		return report(&command->to_caller, LOG_ERR, "no export has the option \"audit\"");
	if (path && (path[0] != '/' || strlen(path) >= PATH_MAX))
		return report(&command->to_caller, LOG_ERR,
			      "give an absolute path on the server, of less than %d bytes",
			      PATH_MAX);
	watch.path = path ? spell_as_logged(path) : NULL;
	good = command_follow(command, &audit_feed,
			      &(struct feed_follower){ .take = show, .context = &watch },
			      "the audit log");
	json_decref(watch.path);
	return good;
}
