/* The exports table: who may mount what, and how. Immutable once loaded. */
#pragma once

#include <limits.h>
#include <stdio.h>
#include <sys/types.h>

#include "nfs/exports/rates.h"
#include "rpc/sched/req.h"
#include "rpc/util/report.h"

enum {
	EXPORT_MAX_FLAVORS = 8,
	EXPORT_MAX_FSID = 16,
	EXPORT_ANY_XPRTSEC = (1 << XPRTSEC_MODES) - 1,
};

/* The options that may differ between security flavors. */
struct export_flavor {
	uint32_t flavor; /* an RPC flavor, or a Kerberos pseudo-flavor */
	bool read_only;
	bool secure;
	bool root_squash;
	bool all_squash;
};

/* In order of precedence, but that addresses and names rank together. */
enum export_client_kind {
	EXPORT_ADDRESS,
	EXPORT_NAME,
	EXPORT_SUBNET,
	EXPORT_WILDCARD,
	EXPORT_NETGROUP,
	EXPORT_ANYONE,
	EXPORT_GSS, /* the old "gss/krb5" form, which admits nobody */
};

/* The addresses that equal @address in the bits of @mask. */
struct export_network {
	uint8_t len; /* 4 or 16 */
	uint8_t address[16], mask[16];
};

/* What fsid= gives: 4 big-endian bytes, a 16-byte UUID, or nothing. Unused bytes are zero. */
struct export_fsid {
	uint8_t len;
	uint8_t bytes[EXPORT_MAX_FSID];
};

static inline int export_fsid_compare(const struct export_fsid *a, const struct export_fsid *b)
{
	return memcmp(a, b, sizeof(*a));
}

/* fsid=0, which makes an export the root of NFSv4. */
#define EXPORT_FSID_ROOT ((struct export_fsid){ .len = sizeof(uint32_t) })

enum export_audit {
	EXPORT_AUDIT_NONE,
	EXPORT_AUDIT_CHANGES, /* and refusals */
	EXPORT_AUDIT_ALL,
};

/* One client(options) entry. */
struct export_entry {
	char *client; /* as the table prints it */
	const char *file;
	unsigned int line; /* 0 if made by a command, which @file then names */
	uint64_t order;	   /* larger for an entry that was written or made later */
	struct export_fsid fsid;

	struct export_flavor flavors[EXPORT_MAX_FLAVORS]; /* in order of preference */
	unsigned int nflavors;				  /* at least 1 */
	unsigned int xprtsec; /* a bit for each enum xprtsec that it admits */
	enum export_audit audit;
	uid_t anonuid;
	gid_t anongid;
	bool async;
	bool exclusive;
	bool direct_read;
	bool has_limits;
	bool kernel_handles;
	bool nohide;
	bool crossmnt;
	bool subtree_check;
	bool nordirplus;
	bool no_acl;
	bool insecure_locks;	     /* NLM requests need no permission on the file */
	bool mountpoint;	     /* serve only while a file system is mounted on: */
	const char *mountpoint_path; /* or, if NULL, on the export's own path */
	bool refer;		     /* the file system is not here, but only at: */
	const char *locations;	     /* or NULL; see locations.h */
	struct export_limits limits;

	/* Private to nfs/exports/. */
	enum export_client_kind kind;
	struct export_network network;	      /* of an address or subnet */
	struct export_flavor next_flavor;     /* what a further sec= flavor starts with */
	bool implied_sys;		      /* no sec= was given */
	bool no_wdelay, pnfs, security_label; /* kept only to be printed */
	const char *fsid_uuid;		      /* as written */
};

struct export_config {
	char *path;	/* absolute, with symbolic links resolved */
	char **aliases; /* other spellings that the files used, made absolute and tidy */
	unsigned int naliases;

	/* The fsid that was written first. Mounts with handles of the first form all have it. */
	struct export_fsid first_fsid;

	struct export_entry *entries; /* in order of precedence */
	unsigned int nentries;

	/* Private to nfs/exports/. */
	uint64_t serial; /* never that of another export, in this table or any other */
	const struct export_entry **index; /* single addresses, sorted; then the rest, in order */
	unsigned int naddresses;
};

/* Where a file system must be mounted for @entry of @config to be served, or NULL. */
static inline const char *export_entry_mount_point(const struct export_config *config,
						   const struct export_entry *entry)
{
	if (!entry->mountpoint)
		return NULL;
	return entry->mountpoint_path ?: config->path;
}

struct exports_table {
	struct export_config *exports; /* sorted by path, with strcmp() */
	size_t count;

	/*
	 * The paths of refused lines follow those, sorted too, as exports without entries. They are
	 * closed even to the clients of an export that encloses them.
	 */
	size_t closed;

	unsigned int refused;  /* lines */
	unsigned int warnings; /* that make `exportfs -r` exit 1: duplicates, missing directories */

	/* Private to nfs/exports/. */
	atomic_uint holds; /* owners besides the first */
	struct exports_block *blocks;
};

/*
 * Loads @file and then @dir's *.exports files; either may be NULL. Returns NULL, having reported
 * why, only if a file cannot be read or memory is out. Waits only briefly for exported
 * file systems; see probe.h.
 *
 * With @resolve_hosts, as for --check, it also waits for the name service, to print canonical
 * names and find entries that name one host twice. The daemon leaves names to upcalls.
 */
struct exports_table *exports_load(const char *file, const char *dir, bool resolve_hosts,
				   const struct reporter *reporter);

/*
 * For a server that can act as nobody but itself. From now on, every entry that is not all_squash
 * to these ids is refused, and `rnfsd DIR` squashes root to @uid. Call it before any thread starts.
 */
void exports_confine(uid_t uid, gid_t gid);

/*
 * The table for `rnfsd DIR`. It admits this machine, at its loopback addresses and at @own, and the
 * clients in @others. Both lists have commas between their items.
 */
struct exports_table *exports_for_directory(const char *path, const char *own, const char *others,
					    bool read_only, const struct reporter *reporter);

/* Says of each path with a refused line that it is not served. */
void exports_report_closed(const struct exports_table *table, const struct reporter *reporter);

/* The export of exactly @path, or NULL. */
const struct export_config *exports_find(const struct exports_table *table, const char *path);

/* Whether any entry of @config, or of @table, has the option "audit". */
bool export_is_audited(const struct export_config *config);
bool exports_are_audited(const struct exports_table *table);

/* Whether a line for exactly @path was refused. */
bool exports_closed(const struct exports_table *table, const char *path);

/*
 * The path that a client means by @asked, which is shorter than PATH_MAX: tidy, absolute, and with
 * an alias at its start replaced by its export's path. Touches no file.
 */
void exports_locate(const struct exports_table *table, const char *asked, char path[2 * PATH_MAX]);

/* Lets one more owner call exports_free(). Any thread. */
struct exports_table *exports_hold(struct exports_table *table);

/* Accepts NULL. */
void exports_free(struct exports_table *table);

/* As `exportfs -s` does. */
void exports_print(const struct exports_table *table, FILE *out);

/* A path, with octal escapes where a file would need them. */
void exports_print_word(const char *word, FILE *out);

/* What stands between the parentheses. The default "secure" is left out unless @complete. */
void exports_print_options(const struct export_entry *entry, bool complete, FILE *out);

/* All of that as a string to free(), or NULL. */
char *exports_options_text(const struct export_entry *entry);

/* As sec= spells it. */
const char *options_flavor_name(uint32_t flavor);

/* As xprtsec= spells it. */
const char *options_xprtsec_name(enum xprtsec mode);

static inline bool export_entry_admits(const struct export_entry *entry, enum xprtsec mode)
{
	return entry->xprtsec & 1U << mode;
}

/* The options that @entry gives to @flavor, or NULL if its sec= does not list that. */
const struct export_flavor *export_entry_flavor(const struct export_entry *entry, uint32_t flavor);

/*
 * A client is admitted by @outer to an export, and by @inner to a plain directory inside that.
 * Returns whether NFSv4 changes to @inner there, because it was evidently written to treat this
 * client differently. Otherwise the outer export holds, down to the next mount point.
 */
bool export_entry_overrides(const struct export_entry *inner, const struct export_entry *outer);

/* Creates the upcall caches. Main thread, after rpc_start(). */
int exports_match_init(void);

/* Starts look-ups for the host names in @table, so that the first client need not wait. */
void exports_prefetch(const struct exports_table *table);

/*
 * Finds the entry of @exp that admits the caller of @req. Returns 0, -EACCES if none does, or
 * upcall_get()'s -EPARKED or -EAGAIN. Runs for every request.
 */
int exports_match(const struct export_config *exp, struct rpc_req *req,
		  const struct export_entry **entry);

/*
 * The same for any address, but waits for the name service and uses no cache. With -EAGAIN,
 * *@entry is the one that could not be decided.
 */
int exports_match_address(const struct export_config *exp, const union net_addr *addr,
			  const struct export_entry **entry);
