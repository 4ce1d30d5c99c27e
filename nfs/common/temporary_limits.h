/*
 * The rate limits that `rnfsctl limit` sets for a while. They bind besides the exports' own, and
 * that of a client or a user covers all exports together. Any thread may call.
 */
#pragma once

#include "nfs/exports/rates.h"
#include "rpc/util/addr.h"

enum {
	MAX_TEMPORARY_LIMITS = 1024
};

/* Whom a limit binds. */
struct limit_party {
	uint64_t scope; /* an enum limit_scope, as wide as leaves no padding */
	uint8_t id[16];
};

struct limit_party limit_party_of_host(const union net_addr *addr);

/* For a uid, or an export's nfs_export_id(). */
struct limit_party limit_party_of_number(enum limit_scope scope, uint64_t number);

struct temporary_limit {
	struct limit_party party;
	const char *name; /* of the party, for people */
	uint64_t rates[LIMIT_UNITS];
	int64_t ends_ms; /* on clock_ms() */
};

extern atomic_uint temporary_limit_count;

/*
 * Replaces the party's limit with a copy of @limit, or removes it if that has no rates. Returns 0,
 * -ENOENT if there was none to remove, -ENOSPC or -ENOMEM.
 */
int temporary_limit_set(const struct temporary_limit *limit);

/* 0 if there is none. */
uint64_t temporary_limit_rate(const struct limit_party *party, enum limit_unit unit);

/* Oldest first. @visit runs under a RANK_LEAF mutex. */
void temporary_limits_each(void (*visit)(const struct temporary_limit *limit, void *arg),
			   void *arg);

/* The stages of rate_limiter.h: first those of the export options, and then as many of these. */
enum {
	LIMIT_OPTION_STAGES = LIMIT_SCOPES * LIMIT_UNITS
};

static inline unsigned int limit_stage(enum limit_scope scope, enum limit_unit unit, bool temporary)
{
	return (temporary ? LIMIT_OPTION_STAGES : 0) + scope * LIMIT_UNITS + unit;
}

static inline enum limit_scope limit_stage_scope(uint64_t stage)
{
	return stage % LIMIT_OPTION_STAGES / LIMIT_UNITS;
}

static inline enum limit_unit limit_stage_unit(uint64_t stage)
{
	return stage % LIMIT_UNITS;
}

extern const struct snapshot_section temporary_limits_section;
