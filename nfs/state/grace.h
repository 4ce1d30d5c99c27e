/*
 * The grace period after a restart, in which clients may reclaim their opens and locks and no
 * one may take new ones. NFSv4 and NLM share it. It lasts only while some protocol expects a
 * reclaim. It passes its deadline only while the records of absent clients cannot be removed.
 */
#pragma once

#include "rpc/util/base.h"

struct grace_participant {
	/*
	 * Stably forgets the clients that did not come back by the deadline. It runs on a
	 * background thread and may block. Until it returns true, it is called again and grace does
	 * not end.
	 */
	bool (*forget_absent)(void);
	struct grace_participant *next;
};

/* At start, for a protocol that has clients on record. */
void grace_join(struct grace_participant *participant);

/* After every protocol has had its chance to join. */
int grace_start(void);

/*
 * Says, once, that the participant awaits no more clients. When the last says so, grace ends at
 * once, without forget_absent(). Never blocks; no mutex of RANK_SERVICE or later may be held.
 */
void grace_leave(struct grace_participant *participant);

/*
 * A client has asked for an export that is not available yet, and so may have state there that it
 * cannot reclaim. Puts off the deadline of a grace period that is running, by five minutes in all
 * at most, since no export can grant new state meanwhile. Any thread; never blocks.
 */
void grace_prolong(void);

/* Puts a longer lease in force, which the next grace period must cover. Never blocks. */
void grace_lengthen_lease(unsigned int lease_s);

/* Whether new state must be refused. */
bool grace_active(void);

/* Whether reclaims are accepted. It turns false before grace_active() does. */
bool grace_allows_reclaim(void);

/* 0 outside the grace period. */
unsigned int grace_seconds_left(void);
