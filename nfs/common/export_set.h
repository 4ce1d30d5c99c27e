/*
 * The exports in service: the table, joined to a volume for each path.
 *
 * A set of shares is immutable, and a reload swaps in a whole new one. A request keeps the set
 * that it first used until it has finished.
 */
#pragma once

#include "nfs/exports/exports.h"
#include "nfs/fs/fs.h"
#include "rpc/util/table.h"

struct nfs_share {
	const struct nfs_export *exp;
	struct fs_volume *volume;
	uint64_t id;
	struct nfs_place *place;
	struct table_node by_id;
};

/* Its line was refused: it admits nobody, and no enclosing export leads into it. */
static inline bool nfs_share_is_closed(const struct nfs_share *share)
{
	return share->exp->nentries == 0;
}

/*
 * A directory that is exported or lies above an export. Together they make a tree from "/",
 * which MOUNT searches, and which is NFSv4's pseudo file system.
 */
struct nfs_place {
	struct slice path, name; /* both end where a longer path has a slash */
	uint64_t id;
	struct nfs_share *share; /* if it is exported */
	struct nfs_place *parent, *first_child, *next_sibling;
	struct nfs_place *next_same_name;
	struct table_node by_path, by_id, by_name;
};

struct nfs_shares {
	struct exports_table *table;
	struct nfs_share *shares;
	struct nfs_place *top;
	struct nfs_share *v4_root; /* the one with fsid=0, if any */
	bool has_referrals;
	struct timespec loaded_at;

	/* Private. */
	atomic_uint refs;
	struct table shares_by_id, places_by_path, places_by_id, places_by_name;
};

int nfs_shares_start(void);

/* For a module that holds files beyond one request, and so would keep a disk from unmounting. */
struct nfs_share_watcher {
	void (*let_go)(void); /* of every node whose volume is retired; may block */
	struct nfs_share_watcher *next;
};

/* At start. */
void nfs_shares_watch(struct nfs_share_watcher *watcher);

/* The set for @req. It takes the request's cleanup hook. */
const struct nfs_shares *nfs_shares_of(struct rpc_req *req);

/* What a program keeps for the life of a request goes after this, in req->program_state. */
struct nfs_req_state {
	struct shares_hold *hold;
	void *data;
	void (*cleanup)(struct rpc_req *req);
	struct fs_write write;
};

struct nfs_req_state *nfs_req_state(struct rpc_req *req);

const struct nfs_share *nfs_share_by_id(const struct nfs_shares *shares, uint64_t id);
const struct nfs_place *nfs_place_by_id(const struct nfs_shares *shares, uint64_t id);
const struct nfs_place *nfs_place_by_path(const struct nfs_shares *shares, struct slice path);

/* The first of the places whose last component is @name; see next_same_name. */
const struct nfs_place *nfs_places_named(const struct nfs_shares *shares, struct slice name);

/* The nearest export that encloses @place, or NULL. */
const struct nfs_share *nfs_share_above(const struct nfs_place *place);

size_t nfs_share_count(void);
