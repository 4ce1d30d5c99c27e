/* Delegations for the test client: asking for them, answering callbacks, and returning them. */
#pragma once

#include "tests/client/nfs4.h"

enum {
	OP_DELEGRETURN = 8,
	OP_GET_DIR_DELEGATION = 46,
	OP_TEST_STATEID = 55,
	CB_GETATTR = 3,
	CB_RECALL = 4,
	ST_OPENMODE = 10038,
	ST_DELEG_REVOKED = 10087,
	STATUS_STATE_REVOKED = 0x40,
	RESULT_NO_OPEN_STATEID = 0x10,
};

enum delegation_type {
	NO_DELEGATION,
	READ_DELEGATION,
	WRITE_DELEGATION,
};

/* An open, and the delegation that came with it. */
struct delegation {
	struct v4_file file;
	bool without_open; /* For v4_open_delegated(): asks for open-xor-delegation. */

	enum delegation_type type;
	struct stateid stateid;
	bool recalled;		      /* already, in the reply */
	uint32_t granted_by_sequence; /* on the session's slot */
};

/* A callback that has been read, and is yet to be answered. */
struct delegation_callback {
	struct call *call;
	uint32_t flavor, sequence, op;
	uint32_t referring_sequence; /* or 0 */
};

/* As v4_open(), and asks for any delegation. A reclaim is of the @held->type. */
uint32_t v4_open_delegated(struct session *session, const struct fh *fh, const char *name,
			   struct delegation *held);

/* Tells the server of an open that the holder has made by itself. */
uint32_t v4_claim_open(const struct delegation *held, struct v4_file *file);

/* Returns whether it was granted. */
bool v4_delegate_directory(struct session *session, const struct fh *dir, struct delegation *held);

uint32_t v4_return_delegation(const struct delegation *held);
uint32_t v4_test_stateid(struct session *session, const struct stateid *stateid);
uint32_t v4_free_stateid(struct session *session, const struct stateid *stateid);

/* Fails the test unless the next callback is @op for @held. */
struct delegation_callback v4_receive_callback(const struct delegation *held, uint32_t op);

/* Begins the answer, to which results may be added, and sends it. */
void v4_begin_answer(const struct delegation *held, const struct delegation_callback *callback,
		     uint32_t status);
void v4_send_answer(const struct delegation_callback *callback);

/* Receives the recall of @held, and acknowledges it. */
void v4_await_recall(const struct delegation *held);
