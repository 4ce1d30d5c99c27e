/* The part of `rnfsctl status` that says who is awaited after a restart, and for what. */
#include <inttypes.h>

#include "daemon/control/clients.h"
#include "nfs/state/grace.h"

enum {
	MAX_SHOWN = 8, /* holdings of one client, in the text */
};

static const char *kind_name(enum held_kind kind)
{
	switch (kind) {
	case HELD_LOCKS:
		return "locks";
	case HELD_SHARES:
		return "shares";
	case HELD_READ_DELEGATION:
		return "read delegations";
	default:
		return "write delegations";
	}
}

static void print_holding(const struct holding *holding, FILE *text)
{
	fprintf(text, "%s on ", kind_name(holding->kind));
	if (holding->scope == SCOPE_EVERYTHING)
		fputs("any file", text);
	else if (holding->scope == SCOPE_FILE)
		fprintf(text, "inode %" PRIu64, holding->first);
	else
		fprintf(text, "inodes %" PRIu64 " to %" PRIu64, holding->first,
			holding_last(holding));
}

/* An inode number may not fit a JSON integer. */
static json_t *describe_holding(const struct holding *holding)
{
	return json_pack("{ss so so}", "kind", kind_name(holding->kind), "first_inode",
			 json_sprintf("%" PRIu64, holding->first), "last_inode",
			 json_sprintf("%" PRIu64, holding_last(holding)));
}

static void print_client(const struct grace_client_info *client, const json_t *facts, FILE *text)
{
	const char *separator = "";

	fprintf(text, "awaited    %s (NFSv%s, %s): ", client_field(facts, "address"),
		client_field(facts, "version"), client_field(facts, "name"));
	for (size_t i = 0; i < MIN(client->count, MAX_SHOWN); i++, separator = ", ") {
		fputs(separator, text);
		print_holding(&client->holdings[i], text);
	}
	if (client->count > MAX_SHOWN)
		fprintf(text, ", %zu more", client->count - MAX_SHOWN);
	if (client->identity.protocol != GRACE_NLM && client->returned)
		fprintf(text, "%sany further opens, for %u s", separator,
			grace_seconds_to_deadline());
	else if (client->identity.protocol != GRACE_NLM)
		fprintf(text, "%sopens", separator);
	fputs(client->count ? "\n" : "; only deny modes and delegations wait\n", text);
}

static void describe_client(const struct grace_client_info *client, void *arg)
{
	static const char *const versions[] = {
		[GRACE_NLM] = "3",
		[GRACE_NFS4_0] = "4.0",
		[GRACE_NFS4_1] = "4.1+",
	};
	const struct grace_identity *who = &client->identity;
	json_t *holdings = json_array(), *facts;
	struct command *command = arg;

	for (size_t i = 0; i < client->count; i++)
		json_array_append_new(holdings, describe_holding(&client->holdings[i]));
	facts = json_pack("{ss? so ss sb so}", "address",
			  who->addr.sa.sa_family ? addr_host(&who->addr).text : NULL, "name",
			  client_name_text(who->name), "version", versions[who->protocol], "opens",
			  who->protocol != GRACE_NLM, "files", holdings);
	if (!facts)
		return;
	print_client(client, facts, command->text);
	json_array_append_new(json_object_get(command->result, "awaited_clients"), facts);
}

void describe_awaited_clients(struct command *command)
{
	json_object_set_new(command->result, "awaited_clients", json_array());
	grace_each_client(describe_client, command);
}
