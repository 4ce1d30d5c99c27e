/*
 * A table under construction, and the parsers that feed it. Private to nfs/exports/.
 *
 * Entries are collected in file order, and judged together by draft_finish(). Running out of
 * memory is sticky: the draft notes it, the parsers carry on, and draft_finish() fails.
 */
#pragma once

#include <netdb.h>
#include <syslog.h>

#include "nfs/exports/exports.h"

#define EXPORTS_SUFFIX ".exports"

enum {
	EXPORT_MAX_PATH = 1024, /* MNTPATHLEN, RFC 1813 section 5.1.3 */
	EXPORT_MAX_CLIENT = 255,
	EXPORT_ANON_ID = 65534,
};

/* Where a message points. */
struct origin {
	const char *file;
	unsigned int line;
};

struct draft_path {
	char *real;
	char *alias; /* the spelling that was used, if it differs */
	int err;     /* why it is not a directory that can be reached, or 0 */
};

enum draft_state {
	DRAFT_GOOD,
	DRAFT_REFUSED,	  /* takes its path out of service */
	DRAFT_BAD_SUBNET, /* closes its path if its clients could match another entry */
	DRAFT_DROPPED,
	DRAFT_CLOSED, /* keeps a path closed in a copy of the table, until it is given an entry */
};

struct draft_entry {
	struct draft_path path;
	struct export_entry entry;
	enum draft_state state;
	size_t position; /* in the draft, which decides the precedence within a kind */
};

struct draft {
	struct exports_table *table; /* owns all strings; has no exports yet */
	const struct reporter *reporter;
	bool resolve_hosts;
	bool merging;		 /* a later entry for the same client is dropped without a word */
	unsigned int patience_s; /* for the name service; 0 once it has run out */
	bool out_of_memory;
	struct draft_entry *entries;
	size_t count, capacity;
};

/* draft.c */

bool draft_init(struct draft *draft, const struct reporter *reporter);
void draft_abandon(struct draft *draft);

/* Zeroed memory, and a copy of a string, that last as long as the table. */
void *draft_alloc(struct draft *draft, size_t size);
char *draft_keep(struct draft *draft, const char *string);

void draft_add(struct draft *draft, struct draft_path path, const struct export_entry *entry,
	       enum draft_state state);

/* As names_look_up(), but a name service that has once failed to answer is not asked again. */
int draft_look_up(struct draft *draft, const char *host, struct addrinfo **found);

/* Reports "FILE:LINE: message". Returns false, for the caller to pass on. */
bool draft_report(struct draft *draft, int level, struct origin at, const char *format, ...)
	PRINTF_LIKE(4);

#define draft_error(draft, ...) draft_report(draft, LOG_ERR, __VA_ARGS__)
#define draft_warn(draft, ...)	draft_report(draft, LOG_WARNING, __VA_ARGS__)

static inline struct origin entry_origin(const struct export_entry *entry)
{
	return (struct origin){ entry->file, entry->line };
}

/* table.c */

/* Ends @draft. NULL if memory ran out. */
struct exports_table *draft_finish(struct draft *draft);

/* path.c */

/* Resolves absolute @written as far as it exists. */
struct draft_path path_resolve(struct draft *draft, const char *written);

/* Reports a path that is too long to export. */
bool path_fits(struct draft *draft, struct origin at, const char *path);

/* Warns unless @path is a directory. */
void path_check(struct draft *draft, struct origin at, struct draft_path path);

/* host_pattern.c */

/* Sets the client of @entry, whose origin is set. Reports a fault. */
enum draft_state client_parse(struct draft *draft, const char *text, struct export_entry *entry);

/* Whether @word has the form of a client, or of options, rather than of a relative path. */
bool client_plausible(const char *word);

struct export_network network_of_host(const union net_addr *addr);

static inline bool network_contains(const struct export_network *network, struct slice address)
{
	uint8_t difference = 0;

	if (address.len != network->len)
		return false;
	for (size_t i = 0; i < address.len; i++)
		difference |= (address.data[i] ^ network->address[i]) & network->mask[i];
	return difference == 0;
}

/* Orders the networks of single hosts. */
static inline int network_compare(const struct export_network *a, const struct export_network *b)
{
	return a->len - b->len ?: memcmp(a->address, b->address, a->len);
}

/* Entries of a lower rank are tried first. */
static inline enum export_client_kind client_rank(const struct export_entry *entry)
{
	return entry->kind == EXPORT_NAME ? EXPORT_ADDRESS : entry->kind;
}

/* compare.c */

/* Whether @wide names every client that @narrow does, as far as can be told without a look-up. */
bool entry_covers(const struct export_entry *wide, const struct export_entry *narrow);

/* Whether @entry lets a client do nothing that @bound would not. */
bool entry_grants_no_more(const struct export_entry *entry, const struct export_entry *bound);

/* confine.c */

/* For `rnfsd DIR` with one identity: squashes the client's root to the server's own user. */
void confine_apply(struct export_entry *entry);

/* Reports an entry that promises an identity which the server cannot take. */
bool confine_check(struct draft *draft, const struct export_entry *entry);

/* options.c */

struct export_entry options_default(void);

/* Calls @visit with the name of each option. */
void options_each_name(void (*visit)(const char *name));

/* Applies the comma-separated @text, which it overwrites, to @entry. Reports a fault. */
bool options_parse(struct draft *draft, char *text, struct export_entry *entry);
