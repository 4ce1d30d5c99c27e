/*
 * What a client holds that a restart must keep for it, in a form that outlasts the restart: a kind
 * of state, and the files that have it.
 *
 * Files are known by inode number and file system. One holding covers a single file, or an aligned
 * range of numbers where files are too many to name. To cover too much only makes others wait.
 * Nothing here takes a mutex.
 */
#pragma once

#include "nfs/fs/fs.h"
#include "rpc/util/xdr.h"

/* They are bits, so that a request can name all that it conflicts with. They are stored. */
enum held_kind {
	HELD_LOCKS = 1 << 0,
	HELD_SHARES = 1 << 1, /* NFSv4 opens that deny something, and NLM's shares */
	HELD_READ_DELEGATION = 1 << 2,
	HELD_WRITE_DELEGATION = 1 << 3,

	HELD_DELEGATIONS = HELD_READ_DELEGATION | HELD_WRITE_DELEGATION,
};

static inline enum held_kind held_delegation(bool write)
{
	return write ? HELD_WRITE_DELEGATION : HELD_READ_DELEGATION;
}

/* These are stored too. */
enum held_scope {
	SCOPE_FILE,
	SCOPE_1K_INODES,
	SCOPE_1M_INODES,
	SCOPE_EVERYTHING,
	SCOPES,
};

enum {
	HOLDING_XDR_SIZE = 7 * XDR_UNIT,
	MAX_HOLDINGS_OF_KIND = 128, /* after holdings_condense() */
};

struct holding {
	enum held_kind kind;
	enum held_scope scope;
	uint32_t volume; /* as in struct fs_node_info */
	uint64_t first;	 /* inode number */

	/* The sum of held_digest() over all of the state, by which it is known to be back; or 0. */
	uint64_t digest;
};

/*
 * The kinds that a lock, or an open with these SHARE_ bits, could conflict with. A client may keep
 * both to itself under a delegation.
 */
unsigned int held_against_lock(bool exclusive);
unsigned int held_against_open(uint32_t access, uint32_t deny);

/* The kinds under which such a lock can be reclaimed. */
unsigned int held_behind_lock(bool exclusive);

/* A quick hash that is the same on every start with this state directory. */
uint64_t held_hash(struct slice bytes, uint64_t salt);

/* Stands for one piece of state of @node. It is never 0, and the same after a restart. */
uint64_t held_digest(const struct fs_node *node, uint64_t owner, uint64_t first, uint64_t last);

/* With no @node, it covers everything. */
struct holding holding_of(const struct fs_node *node, enum held_kind kind, uint64_t digest);

/* Leaves a holding that is already as wide. */
struct holding holding_widen(struct holding holding, enum held_scope scope);

uint64_t holding_last(const struct holding *holding);

/* Whether each file of @narrow is one of @wide, whatever their kinds. */
bool holding_covers(const struct holding *wide, const struct holding *narrow);

void holding_put(struct xdr_out *out, const struct holding *holding);
struct holding holding_get(struct xdr_in *in);

/* All that one client holds, as its protocol lists it. Zeroed, it is empty; free() the items. */
struct holdings {
	struct holding *items;
	size_t count, capacity;
	bool incomplete;     /* Memory ran out. */
	unsigned int wanted; /* Other kinds may be left out. */
};

/* @digest is 0 for state that may change unannounced, such as a lock that is waited for. */
void holdings_add(struct holdings *holdings, const struct fs_node *node, enum held_kind kind,
		  uint64_t digest);

/* Sorts and merges them, and widens those of a kind that has too many. */
void holdings_condense(struct holdings *holdings);

/* Whether they hold exactly what @recorded says of its files. */
bool holdings_match(const struct holdings *holdings, const struct holding *recorded);
