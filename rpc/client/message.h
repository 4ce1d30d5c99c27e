/* A call that has been encoded, from then until its outcome is known. Private to rpc/client/. */
#pragma once

#include "rpc/client/client.h"

struct call_message {
	struct rpc_call call; /* without its credential and arguments, which are in the bytes */
	uint32_t xid;
	size_t len;
	uint8_t *bytes;
};

/* Returns 0, -ENOMEM or -EMSGSIZE. */
int call_message_init(struct call_message *message, const struct rpc_call *call);
void call_message_fini(struct call_message *message);

bool call_is_wanted(const struct call_message *message);

/* Reports that there are no results. */
void call_fail(const struct call_message *message, enum rpc_outcome outcome);

/* Reports the outcome that @reply gives. It has been read up to and including the message type. */
void call_take_reply(const struct call_message *message, struct xdr_in *reply);
