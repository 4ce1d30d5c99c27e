#include "tests/audit/reader.h"

#include <unistd.h>

void audit_begin(const char *options)
{
	mkdir(AUDIT_DIR, 0700);
	export_to(text("*(%s)", options).s);
	server_await_stat(server, "audit_backlog_bytes", 0, 0);
	must(unlink(AUDIT_LOG) && errno != ENOENT ? -1 : 0);
}

json_t *audit_lines(void)
{
	static json_t *lines;
	struct buffer log;

	json_decref(lines);
	lines = json_array();
	server_await_stat(server, "audit_backlog_bytes", 0, 0);
	if (!local_exists(AUDIT_LOG))
		return lines;
	log = local_read(AUDIT_LOG);
	for (char *rest = (char *)log.data, *each; (each = strsep(&rest, "\n")) && rest;) {
		json_t *line = json_loads(each, JSON_REJECT_DUPLICATES, NULL);

		expect(json_is_object(line), "this line is not JSON: %s", each);
		if (strcmp(audit_text(line, "event").s, "start") != 0)
			json_array_append(lines, line);
		json_decref(line);
	}
	free(log.data);
	return lines;
}

struct text audit_text(const json_t *line, const char *key)
{
	const char *from = json_string_value(json_object_get(line, key)) ?: "";
	struct text bytes = { "" };

	for (char *to = bytes.s; *from && to < bytes.s + sizeof(bytes.s) - 1; to++) {
		expect((uint8_t)*from >= ' ' && *from != 0x7f, "%s holds a control character", key);
		*to = *from++;
		if (*to == '\\') {
			*to = (char)strtol(text("%.3s", from).s, NULL, 8);
			from += 3;
		}
	}
	return bytes;
}

void assert_line(const json_t *line, const char *wanted)
{
	struct text spelt = text("{");
	json_t *members, *value;
	const char *key;

	for (; *wanted; wanted++) {
		if (*wanted == '$')
			spelt = text("%s%s", spelt.s, server_path(server, "export").s);
		else
			spelt = text("%s%c", spelt.s, *wanted == '\'' ? '"' : *wanted);
	}
	members = json_loads(text("%s}", spelt.s).s, 0, NULL);
	expect(members && line, "there is no line to match %s}", spelt.s);
	json_object_foreach(members, key, value)
		expect(json_equal(value, json_object_get(line, key)),
		       "%s differs: wanted %s} in %s", key, spelt.s,
		       json_dumps(line, JSON_COMPACT));
	json_decref(members);
}
