/* `rnfsctl rdma`: what each RDMA connection runs over, and what was agreed with its client. */
#include <glob.h>
#include <stdlib.h>

#include "daemon/control/control.h"
#include "xprt/rdma/rdma.h"

#define DEVICES "/sys/class/infiniband/"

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

/* @path is /sys/class/infiniband/DEVICE/ports/PORT/hw_counters/out_of_buffer. */
static void describe_port(struct command *command, char *path)
{
	FILE *file = fopen(path, "re");
	char line[32], *rest = path + strlen(DEVICES);
	bool readable = file && fgets(line, sizeof(line), file);
	const char *device = strsep(&rest, "/");
	json_int_t port = strtoll(rest + strlen("ports/"), NULL, 10), count;

	if (file)
		fclose(file);
	if (!readable)
		return;
	count = strtoll(line, NULL, 10);
	fprintf(command->text, "%s port %lld: %lld messages found no Receive\n", device, port,
		count);
	json_array_append_new(json_object_get(command->result, "ports"),
			      json_pack("{so sI sI}", "device", json_text(device), "port", port,
					"out_of_buffer", count));
}

/* Only some adapters have this counter, and it covers all their users. */
static void describe_ports(struct command *command)
{
	glob_t found;

	json_object_set_new(command->result, "ports", json_array());
	if (glob(DEVICES "*/ports/*/hw_counters/out_of_buffer", 0, NULL, &found))
		return;
	for (size_t i = 0; i < found.gl_pathc; i++)
		describe_port(command, found.gl_pathv[i]);
	globfree(&found);
}

bool command_rdma(struct command *command)
{
	fprintf(command->text, "%-24s %-10s %-10s %6s %-10s %s\n", "CLIENT", "DEVICE", "FABRIC",
		"INLINE", "INVALIDATE", "LEGACY");
	json_object_set_new(command->result, "connections", json_array());
	xprt_rdma_each_connection(describe, command);
	describe_ports(command);
	return true;
}
