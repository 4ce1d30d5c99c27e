/* rnfsd.conf, in the syntax of libconfig. */
#include <libconfig.h>
#include <stdlib.h>

#include "daemon/config/settings.h"
#include "rpc/util/text.h"

#define BLANKS	" \t\n"
#define INCLUDE "@include"

enum {
	MAX_INCLUDE_DEPTH = 10, /* This is libconfig's own limit. */
};

struct reader {
	struct settings *settings;
	const char *path;
	char *text; /* of that file */
	const struct reporter *reporter;
};

static bool join_strings(const config_setting_t *list, char *text, size_t size)
{
	size_t len = 0;

	text[0] = '\0';
	for (int i = 0; i < config_setting_length(list) && len < size; i++) {
		const char *item = config_setting_get_string_elem(list, i);

		if (!item)
			return false;
		len += snprintf(text + len, size - len, "%s%s", i ? "," : "", item);
	}
	return true;
}

static const char *line_at(const char *text, unsigned int line)
{
	for (; line > 1 && strchr(text, '\n'); line--)
		text = strchr(text, '\n') + 1;
	return text;
}

/* libconfig keeps only the low 32 bits of a number that has no L, so it is read again. */
static long long number_as_written(const struct reader *reader, const config_setting_t *node)
{
	const char *name = config_setting_name(node), *included = config_setting_source_file(node);
	long long number = config_setting_get_int64(node);
	char *text = NULL;

	if (included && text_read(included, &text))
		return number;
	for (const char *at = line_at(text ?: reader->text, config_setting_source_line(node));
	     (at = strstr(at, name)); at++) {
		const char *sign = at + strlen(name) + strspn(at + strlen(name), BLANKS), *digits;
		long long written;

		if (*sign != '=' && *sign != ':')
			continue;
		digits = sign + 1 + strspn(sign + 1, BLANKS);
		written = strtoll(digits, NULL, strncasecmp(digits, "0x", 2) == 0 ? 16 : 10);
		if ((uint32_t)written == (uint32_t)number || written == LLONG_MAX) {
			number = written;
			break;
		}
	}
	free(text);
	return number;
}

/* Spells @node as a command line would. False if its type does not suit @setting. */
static bool spell(const struct reader *reader, const config_setting_t *node,
		  const struct setting *setting, char *text, size_t size)
{
	switch (config_setting_type(node)) {
	case CONFIG_TYPE_BOOL:
		snprintf(text, size, "%d", config_setting_get_bool(node));
		return setting->type == SETTING_BOOL;
	case CONFIG_TYPE_INT:
	case CONFIG_TYPE_INT64:
		snprintf(text, size, "%lld", number_as_written(reader, node));
		return setting->type == SETTING_NUMBER;
	case CONFIG_TYPE_STRING:
		snprintf(text, size, "%s", config_setting_get_string(node));
		return setting->type != SETTING_BOOL && setting->type != SETTING_NUMBER;
	case CONFIG_TYPE_ARRAY:
	case CONFIG_TYPE_LIST:
		return (setting->type == SETTING_ADDRESSES || setting->type == SETTING_FABRICS) &&
		       join_strings(node, text, size);
	default:
		return false;
	}
}

static bool take_value(const struct reader *reader, const config_setting_t *node, const char *name)
{
	char where[PATH_MAX + NAME_MAX], text[2 * SETTING_MAX_TEXT];
	const struct setting *setting = setting_find_similar(name);

	snprintf(where, sizeof(where), "%s:%u: %s",
		 config_setting_source_file(node) ?: reader->path, config_setting_source_line(node),
		 name);
	if (!setting)
		return report(reader->reporter, LOG_ERR,
			      "%s is an unknown setting; correct or remove it (see rnfsd.conf(5))",
			      where);
	if (strcmp(setting->name, name) != 0)
		return report(reader->reporter, LOG_ERR, "%s is an unknown setting; write %s",
			      where, setting->name);
	if (spell(reader, node, setting, text, sizeof(text)))
		return setting_assign(setting, reader->settings, text, where, reader->reporter);

	setting_describe(setting, text, sizeof(text));
	return report(reader->reporter, LOG_ERR, "%s has the wrong type; write %s, %s quotes",
		      where, text,
		      setting->type == SETTING_BOOL || setting->type == SETTING_NUMBER
			      ? "without"
			      : "in double");
}

static bool take_group(const struct reader *reader, const config_setting_t *group)
{
	bool top = config_setting_is_root(group), good = true;

	for (int i = 0; i < config_setting_length(group); i++) {
		const config_setting_t *node = config_setting_get_elem(group, i);
		char name[NAME_MAX];

		snprintf(name, sizeof(name), "%s%s", top ? "" : "testing.",
			 config_setting_name(node));
		if (strcmp(name, "testing") == 0 && config_setting_is_group(node))
			good &= take_group(reader, node);
		else
			good &= take_value(reader, node, name);
	}
	return good;
}

/* If @line sets something as nfs.conf or a shell would, as in rdma=y, spells it for this file. */
static bool respell(const char *line, char *text, size_t size)
{
	char name[NAME_MAX + 1], value[SETTING_MAX_TEXT], copy[SETTING_MAX_TEXT];
	const struct setting *setting;
	struct setting_text spelled;
	struct settings scratch;

	snprintf(copy, sizeof(copy), "%.*s", (int)strcspn(line, "\n"), line);
	if (sscanf(copy, " %255[^= \t] = %1023[^;# \t\"[]", name, value) != 2)
		return false;
	setting = setting_find_similar(name);
	if (!setting || !setting_assign(setting, &scratch, value, name, &report_to_nobody))
		return false;
	spelled = setting_spell(setting, &scratch);
	snprintf(text, size, "write %s = %s;", setting->name, spelled.text);
	return strcasecmp(spelled.text, value) != 0;
}

static void report_syntax(const struct reader *reader, const config_t *config)
{
	const char *included = config_error_file(config);
	const char *text = included ? "" : line_at(reader->text, config_error_line(config));
	const char *remedy =
		"write each setting once, as in: rdma = true; exports = \"/etc/exports\";";
	char respelled[sizeof(struct setting_text) + NAME_MAX];

	if (!text_is_ascii(text))
		remedy = "the line has " TEXT_NOT_ASCII;
	else if (text[strspn(text, " \t")] == '[')
		remedy = "this file has no [sections], as nfs.conf has; write settings such as: "
			 "rdma = true;";
	else if (respell(text, respelled, sizeof(respelled)))
		remedy = respelled;
	report(reader->reporter, LOG_ERR, "%s:%d: %s; %s", included ?: reader->path,
	       config_error_line(config), config_error_text(config), remedy);
}

/* Whether @line is an @include. If so, sets @path. */
static bool get_include(const char *line, char path[PATH_MAX])
{
	size_t len = 0;

	line += strspn(line, " \t");
	if (strncmp(line, INCLUDE, strlen(INCLUDE)) != 0)
		return false;
	line += strlen(INCLUDE);
	line += strspn(line, " \t");
	if (*line != '"')
		return false;
	for (line++; *line && *line != '"' && len < PATH_MAX - 1; line++) {
		line += line[0] == '\\' && line[1];
		path[len++] = *line;
	}
	path[len] = '\0';
	return true;
}

/*
 * libconfig ends the process if it can open an included file and not read it, as with a directory,
 * and a reload must survive that. A missing file is left to it: the line may lie in a comment.
 */
static bool check_includes(const struct reader *reader, const char *file, const char *text,
			   unsigned int depth)
{
	bool good = true;

	for (unsigned int line = 1; good && *text;
	     line++, text = line_at(strchrnul(text, '\n'), 2)) {
		char path[PATH_MAX], *included;
		int err;

		if (!get_include(text, path))
			continue;
		if (depth == MAX_INCLUDE_DEPTH)
			return report(reader->reporter, LOG_ERR,
				      "%s:%u: " INCLUDE " nests more than %d deep; remove it", file,
				      line, MAX_INCLUDE_DEPTH);
		err = text_read(path, &included);
		if (!err)
			good = check_includes(reader, path, included, depth + 1);
		else if (err != -ENOENT)
			good = report(reader->reporter, LOG_ERR, "%s:%u: cannot include %s: %s",
				      file, line, path, text_strerror(err));
		free(included);
	}
	return good;
}

static bool parse(struct reader *reader, config_t *config)
{
	int err = text_read(reader->path, &reader->text);
	bool good;

	if (err)
		return report(reader->reporter, LOG_ERR, "%s: cannot read it: %s", reader->path,
			      text_strerror(err));
	if (!check_includes(reader, reader->path, reader->text, 0))
		return false;
	good = config_read_string(config, reader->text);
	if (!good)
		report_syntax(reader, config);
	return good;
}

bool rnfsd_conf_read(struct settings *settings, const char *path, const struct reporter *reporter)
{
	struct reader reader = { .settings = settings, .path = path, .reporter = reporter };
	const char *nfs_conf;
	config_t config;
	bool good;

	config_init(&config);
	good = !path || parse(&reader, &config);
	if (good) {
		if (config_lookup_string(&config, "nfs_conf", &nfs_conf))
			snprintf(settings->nfs_conf, sizeof(settings->nfs_conf), "%s", nfs_conf);
		good = nfs_conf_read(settings, reporter);
		good &= take_group(&reader, config_root_setting(&config));
	}
	config_destroy(&config);
	free(reader.text);
	return good;
}
