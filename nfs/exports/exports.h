/* The exports table: who may mount what, and how. Immutable once loaded. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "rpc/req.h"

enum {
	EXPORT_MAX_FLAVORS = 8,
	EXPORT_MAX_FSID = 16,
};

/* The options that may differ between security flavors. */
struct export_flavor {
	uint32_t flavor; /* an RPC flavor, or a Kerberos pseudo-flavor */
	bool read_only;
	bool secure;
	bool root_squash;
	bool all_squash;
};

/* One client(options) entry. */
struct export_entry {
	char *client; /* as the table prints it */
	const char *file;
	unsigned int line;

	struct export_flavor flavors[EXPORT_MAX_FLAVORS]; /* in order of preference */
	unsigned int nflavors;				  /* at least 1 */
	uid_t anonuid;
	gid_t anongid;
	bool async;
	bool nohide;
	bool crossmnt;
	bool nordirplus;
	bool no_acl;
};

struct nfs_export {
	char *path;	/* absolute, with symbolic links resolved */
	char **aliases; /* other spellings that the files used, made absolute and tidy */
	unsigned int naliases;

	/* From fsid= on any entry: 4 big-endian bytes, a 16-byte UUID, or nothing. */
	uint8_t fsid[EXPORT_MAX_FSID];
	unsigned int fsid_len;

	struct export_entry *entries; /* in order of precedence */
	unsigned int nentries;
};

struct exports_table {
	struct nfs_export *exports; /* sorted by path, with strcmp() */
	size_t count;
	unsigned int refused;  /* lines; their paths are not in the table */
	unsigned int warnings; /* that make `exportfs -r` exit 1: duplicates, missing directories */
};

/* Receives each message, "FILE:LINE: fault; remedy", with its syslog level. */
struct exports_reporter {
	void (*report)(void *context, int level, const char *message);
	void *context;
};

/*
 * Loads @file and then @dir's *.exports files; @dir may be NULL. Returns NULL, having reported
 * why, only if a file cannot be read or memory is out. May block on exported file systems.
 *
 * With @resolve_hosts, as for --check, it also waits for the name service, to print canonical
 * names and find entries that name one host twice. The daemon leaves names to upcalls.
 */
struct exports_table *exports_load(const char *file, const char *dir, bool resolve_hosts,
				   const struct exports_reporter *reporter);

/* The table for `rnfsd DIR`: read-write for loopback clients. */
struct exports_table *exports_for_directory(const char *path,
					    const struct exports_reporter *reporter);

void exports_free(struct exports_table *table);

/* As `exportfs -s` does. */
void exports_print(const struct exports_table *table, FILE *out);

/* Creates the upcall caches. Main thread, after rpc_start(). */
int exports_match_init(void);

/* Starts look-ups for the host names in @table, so that the first client need not wait. */
void exports_prefetch(const struct exports_table *table);

/*
 * Finds the entry of @exp that admits the caller of @req. Returns 0, -EACCES if none does, or
 * upcall_get()'s -EINPROGRESS or -EAGAIN. Runs for every request.
 */
int exports_match(const struct nfs_export *exp, struct rpc_req *req,
		  const struct export_entry **entry);
