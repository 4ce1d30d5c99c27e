/* The clients that have state here, NLM's and NFSv4's alike, as rnfsctl shows them. */
#pragma once

#include "daemon/control/control.h"
#include "nfs/state/lock/lock.h"

/* "nlm-" or "nfs4-", and 16 hexadecimal digits. */
struct client_id {
	char text[sizeof("nfs4-") + 16];
};

struct client_id client_id(enum lock_protocol protocol, uint64_t number);

/* By id: { id, address, name, version, transport, state, lease_left }. */
json_t *clients_by_id(void);

/* A client chooses its name, and may put any bytes in it. This escapes them. */
json_t *client_name_text(struct slice name);

/* awaited_clients.c: for `rnfsctl status`. */
void describe_awaited_clients(struct command *command);

static inline const char *client_field(const json_t *client, const char *name)
{
	return json_string_value(json_object_get(client, name)) ?: "?";
}
