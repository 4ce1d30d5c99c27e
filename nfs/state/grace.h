/*
 * The grace period after a restart, in which clients may reclaim their opens and locks and no
 * one may take new ones. NFSv4 and NLM share it. It lasts only while some protocol expects a
 * reclaim, and at most grace_s, unless the state directory fails.
 */
#pragma once

#include "rpc/util/base.h"

struct grace_participant {
	/*
	 * Forgets, stably, the clients that did not come back. May block. Until it returns true, it
	 * is called again and grace does not end.
	 */
	bool (*forget_absent)(void);
	struct grace_participant *next;
};

/* At start, for a protocol that has clients on record. */
void grace_join(struct grace_participant *party);

/* After every protocol has had its chance to join. */
int grace_start(void);

/* The party's last client has reclaimed. Once for each party, from a thread that may block. */
void grace_leave(struct grace_participant *party);

/* Whether new state must be refused. */
bool grace_active(void);

/* Whether reclaims are accepted. It turns false before grace_active() does. */
bool grace_allows_reclaim(void);

/* 0 outside the grace period. */
unsigned int grace_seconds_left(void);
