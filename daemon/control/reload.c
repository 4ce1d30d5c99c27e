/* `rnfsctl reload [--dry-run]`, and the settings that a reload has had to leave. */
#include "daemon/control/reload.h"

#include "daemon/control/clients.h"
#include "daemon/service/service.h"
#include "rpc/mem/peer_quota.h"

enum {
	MAX_LOSSES = 1000,
};

static void append(struct command *command, const char *list, json_t *item)
{
	json_array_append_new(json_object_get(command->result, list), item);
}

static json_t *describe_setting(const struct setting_change *change)
{
	static const char *const needs[] = {
		[SETTING_NEEDS_RELOAD] = "reload",
		[SETTING_NEEDS_UPGRADE] = "upgrade",
		[SETTING_NEEDS_RESTART] = "restart",
	};

	return json_pack("{ss so so ss}", "name", change->name, "old",
			 json_text(change->in_force.text), "new", json_text(change->wanted.text),
			 "needs", needs[change->needs]);
}

static void show_setting(const struct setting_change *change, void *arg)
{
	struct command *command = arg;
	bool pending = change->needs != SETTING_NEEDS_RELOAD;

	fprintf(command->text, "%-10s %s: %s -> %s", pending ? "pending" : "changed", change->name,
		change->in_force.text, change->wanted.text);
	if (pending)
		fprintf(command->text, "; needs %s", setting_remedy(change->needs));
	fputc('\n', command->text);
	append(command, pending ? "pending_settings" : "changed_settings",
	       describe_setting(change));
}

void describe_pending_settings(struct command *command)
{
	json_object_set_new(command->result, "pending_settings", json_array());
	live_settings_each_pending(show_setting, command);
}

static void print_entry(const struct export_entry *entry, FILE *text)
{
	fprintf(text, " %s(", entry->client);
	exports_print_options(entry, false, text);
	fputc(')', text);
}

static void show_entry(const struct entry_change *change, void *arg)
{
	const struct export_entry *old = change->old_entry, *new = change->new_entry;
	struct command *command = arg;

	fprintf(command->text, "%-10s ", !old ? "added" : !new ? "removed" : "changed");
	exports_print_word((change->new_export ?: change->old_export)->path, command->text);
	print_entry(old ?: new, command->text);
	if (old && new) {
		fputs(" ->", command->text);
		print_entry(new, command->text);
	}
	fputc('\n', command->text);
	append(command, "changed_entries",
	       json_pack("{so so}", "old",
			 old ? describe_entry(change->old_export, old) : json_null(), "new",
			 new ? describe_entry(change->new_export, new) : json_null()));
}

static void add_host(const union net_addr *addr, void *hosts)
{
	json_object_set_new(hosts, addr_host(addr).text, json_null());
}

/* The addresses that have a connection or any state, as the keys of an object. */
static json_t *connected_hosts(void)
{
	json_t *hosts = json_object();

	peer_quota_each_host(add_host, hosts);
	return hosts;
}

struct loss_search {
	struct command *command;
	json_t *hosts;
	const struct export_config *searched; /* the latest */
	size_t found;
};

/* @path is NULL for a loss that concerns every export. */
static void show_loss(struct loss_search *search, const char *host, const char *path,
		      const char *loss)
{
	FILE *text = search->command->text;

	if (search->found++ >= MAX_LOSSES)
		return;
	fprintf(text, "%-10s %s", "client", host);
	if (path) {
		fputs(" on ", text);
		exports_print_word(path, text);
	}
	fprintf(text, " would lose %s\n", loss);
	append(search->command, "losses",
	       json_pack("{ss so ss}", "address", host, "path",
			 path ? json_text(path) : json_null(), "loses", loss));
}

static void search_export(const struct entry_change *change, void *arg)
{
	const struct export_config *old = change->old_export;
	struct loss_search *search = arg;
	const char *host, *loss;
	union net_addr addr;
	json_t *unused;

	if (!old || old == search->searched)
		return;
	search->searched = old;
	json_object_foreach(search->hosts, host, unused) {
		if (search->found <= MAX_LOSSES && addr_parse(host, &addr) &&
		    (loss = export_loss(old, change->new_export, &addr)))
			show_loss(search, host, old->path, loss);
	}
}

static void search_versions(struct loss_search *search, const struct settings *fresh)
{
	json_t *clients = clients_by_id(), *client;
	const char *id;

	json_object_foreach(clients, id, client) {
		const char *version = client_field(client, "version");

		if (version[0] == '4' && !fresh->nfs.v4_minor[version[2] - '0'])
			show_loss(search, client_field(client, "address"), NULL,
				  "access, as its version of NFSv4 is turned off");
	}
	json_decref(clients);
}

static void show_losses(struct command *command, const struct settings *fresh,
			const struct exports_table *table)
{
	struct loss_search search = { .command = command, .hosts = connected_hosts() };
	struct exports_table *old = service_exports();

	json_object_set_new(command->result, "losses", json_array());
	search_versions(&search, fresh);
	exports_each_change(old, table, search_export, &search);
	if (search.found > MAX_LOSSES)
		report(&command->to_caller, LOG_WARNING, "only the first %d losses are listed",
		       MAX_LOSSES);
	else if (!search.found)
		fputs("no connected client would lose access\n", command->text);
	exports_free(old);
	json_decref(search.hosts);
}

static bool dry_run(struct command *command, const struct reload_audience *audience)
{
	struct settings fresh;
	struct exports_table *table = service_dry_run(&command->to_caller, &fresh, audience);

	if (!table)
		return report(&command->to_caller, LOG_ERR, "a reload would fail");
	show_losses(command, &fresh, table);
	fputs("this was a dry run, and nothing has changed\n", command->text);
	exports_free(table);
	return true;
}

bool command_reload(struct command *command)
{
	const struct reload_audience audience = { show_setting, show_entry, command };
	bool good;

	if (command->argc > 1 && strcmp(command->argv[1], "--dry-run") != 0)
		return report(&command->to_caller, LOG_ERR,
			      "usage: rnfsctl reload [--dry-run] [--json]");
	json_object_update_new(command->result,
			       json_pack("{sb s[] s[] s[]}", "reloaded", false, "changed_settings",
					 "pending_settings", "changed_entries"));
	if (command->argc > 1)
		return dry_run(command, &audience);
	good = service_reload(&command->to_both, &audience);
	json_object_set_new(command->result, "reloaded", json_boolean(good));
	if (good)
		fprintf(command->text, "reloaded: %s\n", service_status().summary);
	return good;
}
