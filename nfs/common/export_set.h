/*
 * The exports in service: the table, joined to the file layer's export for each path and fsid.
 *
 * A set is immutable, and a reload swaps in a whole new one. A request keeps the set that it first
 * used until it has finished.
 */
#pragma once

#include "nfs/exports/exports.h"
#include "nfs/fs/fs.h"
#include "rpc/util/table.h"

/*
 * A path under one fsid, or under none. An fsid belongs to a path for a client, so a path has one
 * of these for each fsid among its entries, and paths that serve different clients can share an id.
 */
struct nfs_export {
	const struct export_config *config;
	struct fs_export *fs;
	uint64_t id;	  /* in its file handles */
	uint64_t subject; /* nfs_export_id() */
	uint64_t rules;	  /* a digest of its clients and their options, the same at every start */
	struct export_fsid fsid;
	struct nfs_pseudo_node *pseudo;
	struct nfs_export *next_same_id;

	/* Private. */
	struct nfs_export *next_same_path, *next;
	struct table_node by_id;
};

/* An export whose line was refused admits nobody, and no enclosing export leads into it. */
static inline bool nfs_export_is_closed(const struct nfs_export *exp)
{
	return exp->config->nentries == 0;
}

/*
 * A directory that is exported or lies above an export. Together they make a tree from "/",
 * which MOUNT searches, and which is NFSv4's pseudo file system.
 */
struct nfs_pseudo_node {
	struct slice path, name; /* both end where a longer path has a slash */
	uint64_t id;
	struct nfs_export
		*exp; /* if it is exported: under the first fsid that was written for it */
	struct nfs_pseudo_node *parent, *first_child, *next_sibling;
	struct nfs_pseudo_node *next_same_name;
	const struct kernel_id *_Atomic kernel_id; /* once kernel_handles.c has found it */
	struct table_node by_path, by_id, by_name;
	char path_text[]; /* @path with a NUL, and "/" for the root */
};

struct nfs_export_set {
	struct exports_table *table;
	struct nfs_pseudo_node *top;
	const struct nfs_export *v4_roots; /* those with fsid=0, by next_same_id */
	bool has_referrals;
	struct kernel_index *kernel_index; /* NULL unless an entry has kernel_handles */
	struct timespec loaded_at;
	atomic_bool is_superseded; /* It is set before any watcher hears of the reload. */

	/* Private. */
	atomic_uint refs;
	struct nfs_export *exports;
	struct table exports_by_id, pseudo_by_path, pseudo_by_id, pseudo_by_name;
};

int nfs_exports_start(void);

/*
 * Takes @table, even on failure, and serves it to every request that starts after this returns.
 * One thread at a time.
 */
int nfs_set_exports(struct exports_table *table);

/* The set that was served last. Only for the thread that may call nfs_set_exports(). */
const struct nfs_export_set *nfs_exports_in_service(void);

/* What a request that reaches @config has as its subject. */
uint64_t nfs_export_id(const struct export_config *config);

/* For a module that holds files beyond one request, and so would keep a disk from unmounting. */
struct nfs_export_watcher {
	void (*on_unexport)(void); /* Puts every node that is withdrawn. It may block. */
	void (*on_pause)(
		void); /* Optional: sets about putting its unpinned nodes of paused exports. */
	/* If set, it is told of each new set, once the exports that it drops are retired. */
	void (*on_reload)(struct nfs_export_set *exports);
	struct nfs_export_watcher *next;
};

/* At start. */
void nfs_exports_watch(struct nfs_export_watcher *watcher);

/* The rules of the export of @node, or 0 if @exports does not have it. */
uint64_t nfs_export_rules_of(const struct nfs_export_set *exports, const struct fs_node *node);

/* These call the watchers. */
void nfs_exports_release_withdrawn(void);
void nfs_exports_tell_paused(void);

/* The first of the exports in service, for a thread that keeps nfs_set_exports() from running. */
const struct nfs_export *nfs_exports_first(void);

/* The set for @req. This takes the request's cleanup hook. */
const struct nfs_export_set *nfs_export_set_of(struct rpc_req *req);

/* For work that a request starts and does not wait for. */
void nfs_export_set_get(struct nfs_export_set *exports);
void nfs_export_set_put(struct nfs_export_set *exports);

/* What a program keeps for the life of a request goes after this, in req->program_state. */
struct nfs_req_state {
	struct export_set_ref *hold;
	void *data;
	void (*cleanup)(struct rpc_req *req);
	struct fs_read read;
	struct fs_write write;
};

struct nfs_req_state *nfs_req_state(struct rpc_req *req);

/* The export of @exp's path that has the fsid of @entry, which is one of that path's. */
const struct nfs_export *nfs_export_for_entry(const struct nfs_export *exp,
					      const struct export_entry *entry);

/* The first export with @id; see next_same_id. */
const struct nfs_export *nfs_export_by_id(const struct nfs_export_set *exports, uint64_t id);
const struct nfs_pseudo_node *nfs_pseudo_by_id(const struct nfs_export_set *exports, uint64_t id);
const struct nfs_pseudo_node *nfs_pseudo_by_path(const struct nfs_export_set *exports,
						 struct slice path);

/* The first of the nodes whose last component is @name; see next_same_name. */
const struct nfs_pseudo_node *nfs_pseudo_named(const struct nfs_export_set *exports,
					       struct slice name);

/* The nearest export that encloses @pseudo, or NULL. */
const struct nfs_export *nfs_export_above(const struct nfs_pseudo_node *pseudo);

size_t nfs_export_count(void);
