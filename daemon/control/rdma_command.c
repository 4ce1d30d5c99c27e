/* `rnfsctl rdma`: what each RDMA connection runs over, and what was agreed with its client. */
#include "daemon/control/control.h"
#include "xprt/rdma/rdma.h"

static const char *yes_or_no(bool value)
{
	return value ? "yes" : "no";
}

static void describe(const struct xprt_rdma_connection *conn, void *arg)
{
	struct command *command = arg;
	const char *fabric = rdma_fabric_name(conn->fabric);
	struct addr_text client = addr_endpoint(&conn->client);

	fprintf(command->text, "%-24s %-10s %-10s %6u %-10s %s\n", client.text, conn->device,
		fabric, conn->inline_reply, yes_or_no(conn->remote_invalidation),
		yes_or_no(conn->legacy));
	json_array_append_new(json_object_get(command->result, "connections"),
			      json_pack("{ss so ss si sb sb}", "client", client.text, "device",
					json_text(conn->device), "fabric", fabric, "inline_reply",
					conn->inline_reply, "remote_invalidation",
					conn->remote_invalidation, "legacy", conn->legacy));
}

bool command_rdma(struct command *command)
{
	fprintf(command->text, "%-24s %-10s %-10s %6s %-10s %s\n", "CLIENT", "DEVICE", "FABRIC",
		"INLINE", "INVALIDATE", "LEGACY");
	json_object_set_new(command->result, "connections", json_array());
	xprt_rdma_each_connection(describe, command);
	return true;
}
