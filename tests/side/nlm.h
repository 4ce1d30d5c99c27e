/* NLM version 4 and NSM for the test client, and the client machine's side of both. */
#pragma once

#include "tests/harness/harness.h"

enum {
	PROGRAM_NLM = 100021,
	PROGRAM_NSM = 100024,
	NSM_STAT = 1,
	NSM_MON = 2,
	NSM_SIMU_CRASH = 5,
	NSM_NOTIFY = 6,
};

enum lockd_procedure {
	LOCKD_TEST = 1,
	LOCKD_LOCK = 2,
	LOCKD_CANCEL = 3,
	LOCKD_UNLOCK = 4,
	LOCKD_GRANTED = 5,
	LOCKD_MSG = 5,	/* added to any of the above */
	LOCKD_RES = 10, /* likewise */
	LOCKD_SHARE = 20,
	LOCKD_UNSHARE = 21,
	LOCKD_NM_LOCK = 22,
	LOCKD_FREE_ALL = 23,
};

enum lockd_status {
	LCK_GRANTED,
	LCK_DENIED,
	LCK_NOLOCKS,
	LCK_BLOCKED,
	LCK_GRACE,
	LCK_ROFS = 6,
	LCK_STALE_FH,
	LCK_FBIG,
	LCK_FAILED,
};

/* One process's request. All zero is an exclusive lock on the whole file. */
struct lockd_lock {
	struct client *client;
	const struct fh *fh;
	const char *host; /* default "client" */
	uint32_t svid, state;
	uint64_t offset, len;
	bool shared, block, reclaim;
	uint32_t deny, access; /* of a share */
};

/* By a process of its own on a new connection from @host. */
struct lockd_lock lockd_process(enum host host, const struct fh *fh);
struct lockd_lock lockd_part(struct lockd_lock lock, uint64_t offset, uint64_t len);

/* Builds the scratch call; any procedure but FREE_ALL and the _RES ones. */
struct call *lockd_start(uint32_t procedure, struct lockd_lock lock);
uint32_t lockd_run(uint32_t procedure, struct lockd_lock lock);

/* @holder gets the svid, range and type of what denies it. */
uint32_t lockd_test(struct lockd_lock lock, struct lockd_lock *holder);
void statd_notify(struct client *from, const char *name, uint32_t state);

#define assert_lockd(procedure, lock, status) \
	assert_int_equal(lockd_run(LOCKD_##procedure, lock), LCK_##status)

/* A call that the server has made to ALPHA or BETA. */
struct called {
	uint32_t program, procedure;
	struct {
		char s[64];
	} from, name;
	bool datagram;
	uint8_t cookie[64];
	uint32_t cookie_len;
	uint32_t status; /* of a _RES; or a notice's state */
	struct fh fh;
	uint32_t svid;
	uint64_t offset, len;
	bool exclusive;
};

/* Runs rpcbind, lockd and statd for those hosts and ::1, and forgets all that they have heard. */
void peers_reset(void);

/* What their lockd says to a grant; LCK_GRANTED at first. */
void peers_answer(uint32_t status);

/* Whether their rpcbind knows the other two; true at first. */
void peers_register(bool registered);

/* Waits until the server has asked rpcbind since peers_register(). */
void peers_await_query(void);

/* The next call, which must be this one. */
struct called peers_await(uint32_t program, uint32_t procedure);
void peers_expect_silence(void);
