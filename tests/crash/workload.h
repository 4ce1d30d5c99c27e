/*
 * A seeded mix of changes by NFSv3 and NFSv4 clients, and its audit after a crash.
 *
 * One call is in flight at a time. On ext4 and XFS any sync commits every earlier change, so only
 * the last call before a crash can show that its own sync is missing; a second client would hide
 * it.
 */
#pragma once

#include "tests/client/server.h"
#include "tests/crash/actor.h"
#include "tests/crash/ledger.h"

/* No lease or grace period may run out, however slow the machine. */
#define WORKLOAD_SETTINGS "lease = 3600; grace = 3600;"

enum dialect {
	DIALECT_3,
	DIALECT_4_0,
	DIALECT_4_1,
	DIALECT_4_2,
	DIALECTS
};

struct workload {
	struct ledger ledger;
	int journal;
	struct client *client;
	struct session sessions[DIALECTS];
	struct actor actors[DIALECTS];
	struct session holders[LEDGER_HOLDERS];
	struct v4_file locks[LEDGER_HOLDERS];
	void (*before_call)(void); /* if set, runs once a step has been announced */
	struct text complaint;	   /* the audit's first; empty if all was well */
};

/* The status of a step for which the tree has nothing suitable just now. */
#define STEP_IMPOSSIBLE UINT32_MAX

struct step {
	const char *name;
	uint32_t (*run)(struct workload *workload, const struct actor *actor, int variant);
	int variant;
	unsigned int dialects; /* a bit for each that has it */
	enum {
		PROMISES_FILES,
		PROMISES_RECORD,
		PROMISES_NOTHING
	} promise;
};

extern const struct step workload_steps[];
extern const size_t workload_nsteps;

/*
 * Connects. With an empty journal it starts a tree in the empty export at @path. Otherwise it
 * audits that tree, reclaims, and carries on from what it has found.
 */
struct workload *workload_open(const struct server *server, const char *path, const char *journal,
			       uint64_t seed);
void workload_close(struct workload *workload);

uint32_t workload_step(struct workload *workload, const struct step *step, enum dialect dialect);

/* Random steps, up to the first that fails, whose status it returns. */
uint32_t workload_run(struct workload *workload, uint64_t steps);

/* For steps.c and audit.c. */
void workload_audit(struct workload *workload);
uint32_t workload_take_lock(struct workload *workload, size_t holder, bool reclaim);
