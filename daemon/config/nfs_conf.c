/*
 * The server's part of nfs.conf(5) and its drop-in directory.
 *
 * The sections of client programs are passed over. In the server's, a setting is honoured, or
 * draws a warning, or, if ignoring it would serve more than was meant, is an error.
 */
#include <ini.h>
#include <stdlib.h>

#include "daemon/config/settings.h"
#include "rpc/util/text.h"

#define BLANKS " \t"

enum {
	MAX_INCLUDE_DEPTH = 8
};

struct reader {
	struct settings *settings;
	const struct reporter *reporter;
	const char *path;
	char *rest; /* the text that is yet to be read */
	unsigned int line, depth;
	bool good;
	char where[PATH_MAX + NAME_MAX]; /* "FILE:LINE: name" */
};

static int read_file(void *context, const char *path);

static bool assign(struct reader *reader, const char *setting, const char *value)
{
	return setting_assign(setting_find(setting), reader->settings, value, reader->where,
			      reader->reporter);
}

/* In nfs.conf, port 0 asks for the default port. */
static bool take_port(struct reader *reader, const char *setting, const char *value)
{
	return strcmp(value, "0") == 0 || assign(reader, setting, value);
}

/* Unlike our own setting, it may hold names. They are resolved as the listeners open. */
static bool take_hosts(struct reader *reader, const char *setting, const char *value)
{
	snprintf(reader->settings->listen, sizeof(reader->settings->listen), "%s", value);
	setting_set_origin(setting_find("listen"), reader->settings, reader->where);
	return true;
}

/* Older releases took a port or a service name here. */
static bool take_rdma(struct reader *reader, const char *setting, const char *value)
{
	bool port = strtoul(value, NULL, 10) > 1;

	if (port && !assign(reader, "rdma_port", value))
		return false;
	return assign(reader, setting, port || strcmp(value, "nfsrdma") == 0 ? "y" : value);
}

/* Parses @value as any switch is parsed, and keeps nothing. */
static bool parse_switch(struct reader *reader, const char *value, bool *on)
{
	struct settings scratch;
	bool good = setting_assign(setting_find("rdma"), &scratch, value, reader->where,
				   reader->reporter);

	*on = good && scratch.rdma;
	return good;
}

static bool take_tcp(struct reader *reader, const char *setting, const char *value)
{
	bool on;

	return parse_switch(reader, value, &on) &&
	       (on || report(reader->reporter, LOG_ERR,
			     "%s: TCP cannot be turned off; remove the line, and close the port in "
			     "the firewall",
			     reader->where));
}

static bool take_vers2(struct reader *reader, const char *setting, const char *value)
{
	bool on, good = parse_switch(reader, value, &on);

	if (on)
		report(reader->reporter, LOG_WARNING, "%s: NFSv2 is not served; remove the line",
		       reader->where);
	return good;
}

static bool take_rootdir(struct reader *reader, const char *setting, const char *value)
{
	return strcmp(value, "/") == 0 ||
	       report(reader->reporter, LOG_ERR,
		      "%s is not supported, and without it other directories would be exported; "
		      "remove it, and write whole paths in the exports files",
		      reader->where);
}

static bool take_threads(struct reader *reader, const char *setting, const char *value)
{
	report(reader->reporter, LOG_INFO, "%s has no effect: threads are started as needed",
	       reader->where);
	return true;
}

/* A firewall that was opened for this port would now block the protocol. */
static bool take_helper_port(struct reader *reader, const char *setting, const char *value)
{
	if (strcmp(value, "0") != 0)
		report(reader->reporter, LOG_WARNING,
		       "%s has no effect on rnfsd, which serves locks and quotas on its "
		       "mount_port; "
		       "open that in the firewall",
		       reader->where);
	return true;
}

static const struct {
	const char *section, *name, *setting;
	bool (*take)(struct reader *reader, const char *setting, const char *value);
} known[] = {
	{ "nfsd", "host", NULL, take_hosts },
	{ "nfsd", "port", "port", take_port },
	{ "nfsd", "udp", "udp", assign },
	{ "nfsd", "tcp", NULL, take_tcp },
	{ "nfsd", "rdma", "rdma", take_rdma },
	{ "nfsd", "rdma-port", "rdma_port", take_port },
	{ "nfsd", "vers2", NULL, take_vers2 },
	{ "nfsd", "vers3", "v3", assign },
	{ "nfsd", "vers4", "v4", assign },
	{ "nfsd", "vers4.0", "v4_0", assign },
	{ "nfsd", "vers4.1", "v4_1", assign },
	{ "nfsd", "vers4.2", "v4_2", assign },
	{ "nfsd", "grace-time", "grace", assign },
	{ "nfsd", "lease-time", "lease", assign },
	{ "nfsd", "threads", NULL, take_threads },
	{ "mountd", "threads", NULL, take_threads },
	{ "mountd", "port", "mount_port", take_port },
	{ "mountd", "manage-gids", "manage_gids", assign },
	{ "exportd", "manage-gids", "manage_gids", assign },
	{ "lockd", "port", NULL, take_helper_port },
	{ "lockd", "udp-port", NULL, take_helper_port },
	{ "statd", "port", NULL, take_helper_port },
	{ "rquotad", "port", NULL, take_helper_port },
	{ "exports", "rootdir", NULL, take_rootdir },
};

static bool take(struct reader *reader, const char *section, const char *name, const char *value)
{
	bool ours = false;

	if (!text_is_ascii(section) || !text_is_ascii(name))
		return report(reader->reporter, LOG_ERR, "%s, or its section, has " TEXT_NOT_ASCII,
			      reader->where);
	for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
		if (strcasecmp(known[i].section, section) != 0)
			continue;
		ours = true;
		if (strcasecmp(known[i].name, name) != 0)
			continue;
		if (value[0] == '$')
			return report(reader->reporter, LOG_ERR,
				      "%s: variables are not expanded; write the value itself",
				      reader->where);
		return known[i].take(reader, known[i].setting, value);
	}
	if (ours || !*section)
		report(reader->reporter, LOG_WARNING, "%s is not supported %s, and is ignored",
		       reader->where, ours ? "by rnfsd" : "outside a [section]");
	return true;
}

/* A leading "-" makes the file optional; as a missing file is empty here, it changes nothing. */
static bool include(struct reader *reader, const char *value)
{
	const char *name = value + (value[0] == '-'), *slash = strrchr(reader->path, '/');
	int dir_len = name[0] != '/' && slash ? (int)(slash + 1 - reader->path) : 0;
	char path[PATH_MAX];

	/* Or else a file that includes itself N times would be read N^8 times. */
	if (!reader->good)
		return false;
	if (reader->depth > MAX_INCLUDE_DEPTH)
		return report(reader->reporter, LOG_ERR, "%s nests more than %d deep; remove it",
			      reader->where, MAX_INCLUDE_DEPTH);
	snprintf(path, sizeof(path), "%.*s%s", dir_len, reader->path, name);
	return read_file(reader, path) == 0;
}

/* Takes off quotes or, if there are none, a comment. */
static void unwrap(const char *raw, char *value, size_t size)
{
	bool quoted = raw[0] == '"' || raw[0] == '\'';
	size_t len = quoted ? (size_t)(strchrnul(raw + 1, raw[0]) - raw - 1) : strcspn(raw, "#");

	while (!quoted && len && strchr(BLANKS, raw[len - 1]))
		len--;
	snprintf(value, size, "%.*s", (int)len, raw + quoted);
}

static int on_value(void *context, const char *raw_section, const char *name, const char *raw)
{
	char value[SETTING_MAX_TEXT], section[SETTING_MAX_TEXT];
	struct reader *reader = context;

	unwrap(raw_section + strspn(raw_section, BLANKS), section, sizeof(section));
	unwrap(raw, value, sizeof(value));
	snprintf(reader->where, sizeof(reader->where), "%s:%u: %s", reader->path, reader->line,
		 name);
	if (*value && !(strcasecmp(name, "include") == 0 ? include(reader, value)
							 : take(reader, section, name, value)))
		reader->good = false;
	return 1;
}

/* Counts lines for inih, and hides indentation, which it would take for a continuation. */
static char *next_line(char *line, int size, void *context)
{
	struct reader *reader = context;
	const char *text = strsep(&reader->rest, "\n");

	if (!text)
		return NULL;
	reader->line++;
	text += strspn(text, BLANKS);
	if (snprintf(line, size, "%s\n", strchr("#;", text[0]) ? "" : text) >= size) {
		reader->good = report(reader->reporter, LOG_ERR,
				      "%s:%u: the line is longer than %d bytes; shorten it",
				      reader->path, reader->line, size - 2);
		snprintf(line, size, "\n");
	}
	return line;
}

/* @context is the reader of the including file, or a blank one. */
static int read_file(void *context, const char *path)
{
	const struct reader *outer = context;
	struct reader reader = {
		.settings = outer->settings,
		.reporter = outer->reporter,
		.path = path,
		.depth = outer->depth + 1,
		.good = true,
	};
	char *text;
	int bad_line, err = text_read(path, &text);

	if (err == -ENOENT)
		return 0;
	if (err) {
		report(reader.reporter, LOG_ERR, "%s: cannot read it: %s", path,
		       text_strerror(err));
		return -ECANCELED;
	}
	reader.rest = text;
	bad_line = ini_parse_stream(next_line, &reader, on_value, &reader);
	free(text);
	if (bad_line)
		report(reader.reporter, LOG_ERR,
		       "%s:%d: syntax error; write [section] or name = value", path, bad_line);
	return reader.good && !bad_line ? 0 : -ECANCELED;
}

bool nfs_conf_read(struct settings *settings, const struct reporter *reporter)
{
	struct reader top = { .settings = settings, .reporter = reporter };
	char dir[PATH_MAX];
	int err;

	if (!settings->nfs_conf[0])
		return true;
	snprintf(dir, sizeof(dir), "%s.d", settings->nfs_conf);
	err = read_file(&top, settings->nfs_conf) ?: text_each_file(dir, ".conf", read_file, &top);
	if (err && err != -ECANCELED)
		report(reporter, LOG_ERR, "%s: cannot read it: %s", dir, strerror(-err));
	return !err;
}
