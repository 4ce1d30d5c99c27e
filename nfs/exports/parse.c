/*
 * The lines of exports(5):  PATH { -OPTIONS | CLIENT | CLIENT(OPTIONS) }...
 *
 * A line that is wrong, or that the stock tool would read as wider than it looks, is refused, and
 * takes its path out of service: a typo in a narrow entry must not leave a wider one in force.
 */
#include <stdlib.h>
#include <sys/stat.h>

#include "nfs/exports/draft.h"
#include "nfs/exports/lexer.h"
#include "nfs/exports/probe.h"
#include "rpc/util/text.h"

#define NO_BREAK_SPACE "\xc2\xa0"

enum {
	CHECK_PATIENCE_S = 30
};

struct parser {
	struct draft *draft;
	struct lexer lexer;
	const char *file;
	struct draft_path path; /* of this line or, until that is read, of the last */
	bool path_refused;

	/* Of this line. */
	char spelling[2 * PATH_MAX]; /* the path and the words after it, while all are bare */
	struct export_entry defaults;
	unsigned int clients;
};

static struct origin here(const struct parser *parser)
{
	return (struct origin){ parser->file, parser->lexer.word_line };
}

static bool check_lexer(struct parser *parser)
{
	const struct lexer *lexer = &parser->lexer;

	return !lexer->fault ||
	       draft_error(parser->draft, (struct origin){ parser->file, lexer->fault_line }, "%s",
			   lexer->fault);
}

/* A word without options, right after the path, may be more of a path that has a blank in it. */
static bool check_not_path(struct parser *parser, const char *word)
{
	size_t len = strlen(parser->spelling);
	struct path_probe probe;

	if (len == 0 || len >= PATH_MAX)
		return true;
	snprintf(parser->spelling + len, sizeof(parser->spelling) - len, " %s", word);
	if (path_probe(parser->spelling, &probe) == 0)
		return draft_error(
			parser->draft, here(parser),
			"\"%s\" exists, but \"%s\" would be read as a client; put the path "
			"in double quotes",
			parser->spelling, word);
	return true;
}

/* A bare word after the path must be a known host, unless the name service cannot say. */
static bool check_is_host(struct parser *parser, const char *word)
{
	struct addrinfo *found;
	int err = draft_look_up(parser->draft, word, &found);

	if (!err)
		freeaddrinfo(found);
	return err != -ENOENT ||
	       draft_error(parser->draft, here(parser),
			   "\"%s\" is not a known host; if it is part of the path, put the path in "
			   "double quotes, and if it is a host, give it options, as in %s(ro)",
			   word, word);
}

/* Cuts "client(options)" in two. *@options is NULL if there are none. */
static bool split_client(struct parser *parser, char *word, char **options)
{
	char *open = strchr(word, '('), *last = word + strlen(word) - 1;

	*options = NULL;
	if (open == word || !*word)
		return draft_error(parser->draft, here(parser),
				   "options with no client would apply to everyone; %s",
				   parser->clients
					   ? "remove the blank before \"(\""
					   : "put a client, or * for everyone, before \"(\"");
	if (!open)
		return true;
	if (!strchr(open, ')'))
		return draft_error(
			parser->draft, here(parser),
			"\"%s\" has no \")\"; close the options, and put no blanks in them", word);
	if (strchr(open, ')') != last)
		return draft_error(parser->draft, here(parser),
				   "text follows the \")\" in \"%s\"; put a blank after it", word);
	*open = *last = '\0';
	*options = open + 1;
	return true;
}

static bool parse_client(struct parser *parser, char *word)
{
	struct export_entry entry = parser->defaults;
	enum draft_state state;
	char *options;

	if (!split_client(parser, word, &options))
		return false;
	if (options)
		parser->spelling[0] = '\0';
	if (!check_not_path(parser, word))
		return false;

	state = client_parse(parser->draft, word, &entry);
	if (state == DRAFT_REFUSED)
		return false;
	if (parser->spelling[0] && state == DRAFT_BAD_SUBNET)
		return false;
	if (parser->spelling[0] && entry.kind == EXPORT_NAME && !check_is_host(parser, word))
		return false;
	if (options && !options_parse(parser->draft, options, &entry))
		return false;
	if (state == DRAFT_GOOD && !confine_check(parser->draft, &entry))
		return false;

	draft_add(parser->draft, parser->path, &entry, state);
	parser->clients++;
	return true;
}

static bool parse_clients(struct parser *parser, struct origin start)
{
	struct lexer *lexer = &parser->lexer;
	bool unused_defaults = false;

	while (lexer_next_word(lexer) && !lexer->fault) {
		parser->defaults.line = lexer->word_line;
		unused_defaults = lexer->word[0] == '-';
		if (unused_defaults)
			parser->spelling[0] = '\0';
		if (unused_defaults
			    ? !options_parse(parser->draft, lexer->word + 1, &parser->defaults)
			    : !parse_client(parser, lexer->word))
			return false;
	}
	if (!check_lexer(parser))
		return false;
	if (parser->clients == 0 && strstr(parser->path.real, NO_BREAK_SPACE))
		return draft_error(parser->draft, start,
				   "a no-break space joins the path to what follows; type a blank");
	if (parser->clients == 0)
		return draft_error(
			parser->draft, start,
			"no client is named, which would admit everyone; name one, or * "
			"for everyone, on this line or after a backslash with no comment "
			"between");
	if (unused_defaults)
		return draft_error(
			parser->draft, here(parser),
			"default options apply only to the clients after them; move them "
			"before the clients");
	return true;
}

static void refuse_path(struct parser *parser, struct origin at)
{
	struct export_entry marker = { .file = at.file, .line = at.line };

	if (parser->path.real && !parser->path_refused)
		draft_add(parser->draft, parser->path, &marker, DRAFT_REFUSED);
	parser->path_refused = true;
}

/* Clients that were meant for the line before leave that line incomplete, too. */
static void refuse_pathless(struct parser *parser)
{
	const char *word = parser->lexer.word;

	if (parser->path.real && client_plausible(word)) {
		draft_error(parser->draft, here(parser),
			    "\"%s\" is not an absolute path; to continue the line for %s, end that "
			    "with a backslash and put no comment between",
			    word, parser->path.real);
		refuse_path(parser, here(parser));
	} else {
		draft_error(
			parser->draft, here(parser),
			"\"%s\" is not an absolute path; start the line with /, or with # for a "
			"comment",
			word);
	}
}

/* The lexer holds the line's first word. */
static bool parse_line(struct parser *parser)
{
	const char *word = parser->lexer.word;
	struct origin start = here(parser);

	if (word[0] != '/') {
		refuse_pathless(parser);
		return false;
	}
	parser->path = path_resolve(parser->draft, word);
	parser->path_refused = false;
	snprintf(parser->spelling, sizeof(parser->spelling), "%s", word);
	parser->defaults = options_default();
	parser->defaults.file = parser->file;
	parser->clients = 0;

	if (path_fits(parser->draft, start, parser->path.real) && parse_clients(parser, start)) {
		path_check(parser->draft, start, parser->path);
		return true;
	}
	refuse_path(parser, start);
	return false;
}

static int parse_file(void *context, const char *file)
{
	struct draft *draft = context;
	struct parser parser = { .draft = draft, .file = draft_keep(draft, file) };
	char *text;
	int err = text_read(file, &text);

	if (err) {
		draft_error(draft, (struct origin){ file, 0 }, "cannot read it: %s",
			    text_strerror(err));
		return -ECANCELED;
	}
	lexer_init(&parser.lexer, text);
	do {
		if (lexer_next_word(&parser.lexer) && !parse_line(&parser))
			draft->table->refused++;
	} while (lexer_next_line(&parser.lexer));
	free(text);
	return 0;
}

struct exports_table *exports_load(const char *file, const char *dir, bool resolve_hosts,
				   const struct reporter *reporter)
{
	struct draft draft;
	int err = 0;

	if (!draft_init(&draft, reporter))
		return NULL;
	draft.resolve_hosts = resolve_hosts;
	if (resolve_hosts)
		draft.patience_s = CHECK_PATIENCE_S;
	if (file)
		err = parse_file(&draft, file);
	if (dir && !err)
		err = text_each_file(dir, EXPORTS_SUFFIX, parse_file, &draft);
	if (!err)
		return draft_finish(&draft);

	if (err != -ECANCELED)
		draft_error(&draft, (struct origin){ dir, 0 }, "cannot read it: %s",
			    strerror(-err));
	draft_abandon(&draft);
	return NULL;
}

/* Adds @entry for each of @clients, which it overwrites. False if one of them is no client. */
static bool admit(struct draft *draft, struct draft_path path, struct export_entry entry,
		  char *clients)
{
	bool good = true;
	char *rest;

	for (char *client = strtok_r(clients, ",", &rest); client;
	     client = strtok_r(NULL, ",", &rest)) {
		bool wildcard = client[strspn(client, "0.:")] == '\0';

		*strchrnul(client, '%') = '\0'; /* an IPv6 zone */
		if (!wildcard && client_parse(draft, client, &entry) == DRAFT_GOOD)
			draft_add(draft, path, &entry, DRAFT_GOOD);
		else
			good = false;
	}
	return good;
}

struct exports_table *exports_for_directory(const char *path, const char *own, const char *others,
					    bool read_only, const struct reporter *reporter)
{
	struct export_entry entry = options_default();
	char real[PATH_MAX], clients[PATH_MAX], options[] = "rw";
	struct draft_path resolved;
	struct draft draft;
	struct stat st;

	if (!draft_init(&draft, reporter))
		return NULL;
	errno = ENOTDIR;
	if (stat(path, &st) || !S_ISDIR(st.st_mode) || !realpath(path, real)) {
		draft_error(&draft, (struct origin){ path, 0 }, "%m; name a directory to serve");
		draft_abandon(&draft);
		return NULL;
	}
	resolved = path_resolve(&draft, path[0] == '/' ? path : real);
	entry.file = "command line";
	if (!read_only)
		options_parse(&draft, options, &entry);
	confine_apply(&entry);

	draft.merging = true;
	snprintf(clients, sizeof(clients), "::1,127.0.0.0/8,%s", own);
	admit(&draft, resolved, entry, clients);
	snprintf(clients, sizeof(clients), "%s", others);
	if (!strchr(others, '%') && admit(&draft, resolved, entry, clients))
		return draft_finish(&draft);
	draft_error(&draft, entry_origin(&entry),
		    "--allow takes a host, a subnet such as 192.0.2.0/24, a pattern, or * for "
		    "everyone");
	draft_abandon(&draft);
	return NULL;
}
