/* `rnfsctl clients` and `rnfsctl evict`. */
#include "daemon/control/clients.h"

#include <inttypes.h>
#include <stdlib.h>

#include "daemon/control/hosts.h"
#include "daemon/service/service.h"
#include "nfs/common/kernel_users.h"
#include "nfs/nlm/nlm.h"
#include "nfs/snapshot.h"
#include "nfs/v4/state/inspect.h"

#define NLM_PREFIX  "nlm-"
#define NFS4_PREFIX "nfs4-"

enum {
	MAX_NAME = 1024,
};

struct client_id client_id(enum lock_protocol protocol, uint64_t number)
{
	struct client_id id;

	snprintf(id.text, sizeof(id.text), "%s%016" PRIx64,
		 protocol == LOCK_NLM ? NLM_PREFIX : NFS4_PREFIX, number);
	return id;
}

json_t *client_name_text(struct slice name)
{
	char text[4 * MAX_NAME + 1] = "", *end = text;

	for (size_t i = 0; i < MIN(name.len, MAX_NAME); i++) {
		uint8_t c = name.data[i];

		end += c >= ' ' && c <= '~' && c != '\\' ? sprintf(end, "%c", c)
							 : sprintf(end, "\\%03o", c);
	}
	return json_string(text);
}

struct client_row {
	struct client_id id;
	const union net_addr *addr;
	struct slice name;
	const char *version, *state;
	enum xprt_kind transport;
	json_t *lease_left;
};

static void add_client(json_t *clients, const struct client_row *row)
{
	json_object_set_new(clients, row->id.text,
			    json_pack("{ss ss so ss ss ss so}", "id", row->id.text, "address",
				      addr_host(row->addr).text, "name",
				      client_name_text(row->name), "version", row->version,
				      "transport", xprt_kind_name(row->transport), "state",
				      row->state, "lease_left", row->lease_left));
}

static void add_nlm_host(const struct nlm_host_info *host, void *clients)
{
	add_client(clients, &(struct client_row){
				    .id = client_id(LOCK_NLM, host->number),
				    .addr = &host->addr,
				    .name = host->name,
				    .version = "3",
				    .state = host->awaited ? "awaited" : "active",
				    .transport = host->datagram ? XPRT_UDP : XPRT_TCP,
				    .lease_left = json_null(),
			    });
}

static void add_nfs4_client(const struct nfs4_client_info *client, void *clients)
{
	static const char *const versions[] = { "4.0", "4.1", "4.2" };

	add_client(clients,
		   &(struct client_row){
			   .id = client_id(LOCK_NFS4, client->id),
			   .addr = &client->addr,
			   .name = client->name,
			   .version = versions[client->minor],
			   .state = client->lease_left_ms < 0 ? "silent" : "active",
			   .transport = client->transport,
			   .lease_left = json_integer(MAX(client->lease_left_ms, 0) / 1000),
		   });
}

json_t *clients_by_id(void)
{
	json_t *clients = json_object();

	nlm_each_host(add_nlm_host, clients);
	nfs4_inspect_clients(add_nfs4_client, clients);
	return clients;
}

static void print_client(FILE *text, const json_t *client)
{
	const json_t *left = json_object_get(client, "lease_left");
	char lease[sizeof("4294967295 s")] = "-";

	if (json_is_integer(left))
		snprintf(lease, sizeof(lease), "%u s", (unsigned int)json_integer_value(left));
	fprintf(text, "%-21s %-15s %-7s %-9s %-7s %6s %s\n", client_field(client, "id"),
		client_field(client, "address"), client_field(client, "version"),
		client_field(client, "transport"), client_field(client, "state"), lease,
		client_field(client, "name"));
}

static void describe_kernel_user(void *context, const union net_addr *addr, const char *path,
				 int64_t idle_ms)
{
	struct command *command = context;
	json_t *users = json_object_get(command->result, "kernel_handles");
	json_int_t idle = idle_ms / 1000;

	if (json_array_size(users) == 0)
		fprintf(command->text, "\nWith the kernel server's handles:\n%-15s %8s %s\n",
			"ADDRESS", "IDLE", "EXPORT");
	fprintf(command->text, "%-15s %6lld s ", addr_host(addr).text, idle);
	exports_print_word(path, command->text);
	fputc('\n', command->text);
	json_array_append_new(users, json_pack("{ss so sI}", "address", addr_host(addr).text,
					       "path", json_text(path), "idle_seconds", idle));
}

bool command_clients(struct command *command)
{
	json_t *clients = clients_by_id(), *list = json_array(), *client;
	const char *id;

	fprintf(command->text, "%-21s %-15s %-7s %-9s %-7s %6s %s\n", "ID", "ADDRESS", "VERSION",
		"TRANSPORT", "STATE", "LEASE", "NAME");
	json_object_foreach(clients, id, client) {
		print_client(command->text, client);
		json_array_append(list, client);
	}
	json_object_set_new(command->result, "clients", list);
	json_object_set_new(command->result, "kernel_handles", json_array());
	nfs_kernel_users_each(describe_kernel_user, command);
	json_decref(clients);
	return true;
}

static bool evict(const char *id)
{
	uint64_t number = strtoull(strchr(id, '-') + 1, NULL, 16);

	return strncmp(id, NLM_PREFIX, strlen(NLM_PREFIX)) == 0 ? nlm_evict(number)
								: nfs4_evict(number);
}

static bool evict_all_named(struct command *command)
{
	json_t *clients = clients_by_id(), *evicted = json_array(), *client;
	const char *wanted = command->argv[1], *id;
	struct host_addresses host = { 0 };
	bool any, all = true;

	if (!json_object_get(clients, wanted))
		host_look_up(wanted, &host, &report_to_nobody);
	json_object_foreach(clients, id, client) {
		const char *at = client_field(client, "address");

		if (strcmp(id, wanted) != 0 && !host_has_address(&host, at))
			continue;
		if (evict(id)) {
			fprintf(command->text, "evicted %s at %s\n", id, at);
			json_array_append(evicted, client);
		} else {
			all = report(
				&command->to_caller, LOG_ERR,
				"cannot evict %s: it has just left, or the state directory fails",
				id);
		}
	}
	any = json_array_size(evicted);
	json_object_set_new(command->result, "evicted", evicted);
	json_decref(clients);
	if (any || !all)
		return all;
	return report(&command->to_caller, LOG_ERR,
		      "no client has the id, name or address \"%s\"; see 'rnfsctl clients'",
		      wanted);
}

/* It must not begin during an upgrade, nor keep a reload waiting for the state directory. */
bool command_evict(struct command *command)
{
	bool good;

	service_begin_change();
	nfs_begin_eviction();
	service_end_change();
	good = evict_all_named(command);
	nfs_end_eviction();
	return good;
}
