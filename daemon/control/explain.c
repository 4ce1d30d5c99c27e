/*
 * `rnfsctl explain HOST PATH [FLAVOR]`: says what that client gets if it mounts the path, what
 * decided, and how it mounts. It fails unless some version of NFS admits the client.
 */
#include <stdlib.h>

#include "daemon/control/control.h"
#include "daemon/control/hosts.h"
#include "daemon/control/verdict.h"
#include "daemon/service/certificates.h"
#include "daemon/service/mount_hint.h"
#include "daemon/service/rpcbind.h"
#include "daemon/service/service.h"
#include "nfs/exports/probe.h"

static void show_entry(FILE *out, json_t *list, const struct export_config *exp,
		       const struct export_entry *entry)
{
	fprintf(out, entry->line ? "  %s:%u: " : "  %s: ", entry->file, entry->line);
	exports_print_word(exp->path, out);
	fprintf(out, " %s(", entry->client);
	exports_print_options(entry, true, out);
	fputs(")\n", out);
	json_array_append_new(list, describe_entry(exp, entry));
}

/* @remark follows the reason. Returns the same facts as a JSON object. */
static json_t *show(FILE *out, const struct verdict *verdict, const char *remark)
{
	const struct export_config *exp = verdict->exp;
	json_t *entries = json_array();

	fprintf(out, "%s: %s%s\n", verdict->admitted ? "admitted" : "refused", verdict->reason,
		remark);
	for (unsigned int i = 0; exp && i < exp->nentries; i++)
		if (!verdict->entry || verdict->entry == &exp->entries[i])
			show_entry(out, entries, exp, &exp->entries[i]);
	return json_pack("{sb so so}", "admitted", verdict->admitted, "reason",
			 json_text(verdict->reason), "entries", entries);
}

/* Prints the command with which the client gets what @verdict gives it, and adds it to @facts. */
static void show_mount(FILE *out, json_t *facts, const struct question *question,
		       const struct verdict *verdict, unsigned int version)
{
	char *line = NULL;
	struct mount_hint hint = {
		.server = mount_hint_server(&question->addr),
		.path = question->path,
		.version = version,
		.rpcbind = rpcbind_finds_us(),
	};
	size_t len;
	FILE *stream = verdict->admitted ? open_memstream(&line, &len) : NULL;

	if (!stream)
		return;
	if (verdict->entry->nflavors > 1 || verdict->flavor->flavor != RPC_AUTH_SYS)
		hint.flavor = options_flavor_name(verdict->flavor->flavor);
	while (!export_entry_admits(verdict->entry, hint.xprtsec))
		hint.xprtsec++;
	mount_hint_print(&hint, stream);
	if (fclose(stream) == 0) {
		fprintf(out, "NFSv%u: %s\n", version, line);
		json_object_set_new(facts, "mount", json_text(line));
	}
	free(line);
}

/* Under fsid=0, NFSv4 knows a directory by a shorter path than the server does. */
static void show_nfs4_mount(FILE *out, json_t *facts, struct question question,
			    struct verdict *verdict)
{
	const char *root = verdict->root;

	if (!verdict->admitted && root && root[1] && path_is_within(question.path, root)) {
		question.path = question.path[strlen(root)] ? question.path + strlen(root) : "/";
		*verdict = (struct verdict){ 0 };
		verdict_for_nfs4(&question, verdict);
	}
	show_mount(out, facts, &question, verdict, 4);
}

/* The result's own keys are those of the first verdict, which admits the client if either does. */
static json_t *explain(FILE *out, const struct question *question)
{
	struct version {
		const char *key, *remark;
		struct verdict verdict;
		json_t *facts;
	} v3 = { .key = "nfs3", .remark = " (NFSv3)" },
	  v4 = { .key = "nfs4", .remark = " (NFSv4)" };
	const struct nfs_settings *served = &service_settings.nfs;
	struct version *first = &v3, *second = &v4;
	json_t *result;
	bool differ;

	if (served->v3)
		verdict_for_nfs3(question, &v3.verdict);
	if (served->v4)
		verdict_for_nfs4(question, &v4.verdict);
	if (!served->v3 || v4.verdict.admitted > v3.verdict.admitted) {
		first = &v4;
		second = &v3;
	}
	differ = v3.verdict.entry != v4.verdict.entry ||
		 strcmp(v3.verdict.reason, v4.verdict.reason) != 0;

	first->facts = show(out, &first->verdict, differ ? first->remark : "");
	result = json_deep_copy(first->facts);
	if (served->v3 && served->v4)
		second->facts = differ ? show(out, &second->verdict, second->remark)
				       : json_deep_copy(first->facts);
	show_nfs4_mount(out, v4.facts, *question, &v4.verdict);
	show_mount(out, v3.facts, question, &v3.verdict, 3);

	json_object_set_new(result, first->key, first->facts);
	if (second->facts)
		json_object_set_new(result, second->key, second->facts);
	json_object_set_new(result, "address", json_string(addr_host(&question->addr).text));
	return result;
}

static bool is_admitted(const json_t *result)
{
	return json_is_true(json_object_get(result, "admitted"));
}

/* The result is that of the first address which is admitted, or else of the first. */
static void explain_each(struct command *command, struct question question,
			 const struct host_addresses *host)
{
	for (unsigned int i = 0; i < host->count; i++) {
		json_t *result;

		question.addr = host->at[i];
		if (host->count > 1)
			fprintf(command->text, "%sFrom %s:\n", i ? "\n" : "",
				addr_host(&question.addr).text);
		result = explain(command->text, &question);
		if (i == 0 || is_admitted(result) > is_admitted(command->result))
			json_object_update(command->result, result);
		json_decref(result);
	}
}

static struct exports_table *read_files(const struct reporter *reporter)
{
	report(reporter, LOG_INFO, "no server answers this user, so this is from the files");
	certificates_start(reporter);
	return service_read_exports(false, reporter);
}

bool command_explain(struct command *command)
{
	struct question question = {
		.path = command->argv[2],
		.flavor = command->argc > 3 ? command->argv[3] : NULL,
	};
	struct host_addresses host;
	struct exports_table *table;

	if (question.path[0] != '/' || strlen(question.path) >= PATH_MAX)
		return report(
			&command->to_caller, LOG_ERR,
			"give the absolute path that the client mounts, of less than %d bytes",
			PATH_MAX);
	if (!host_look_up(command->argv[1], &host, &command->to_caller))
		return false;
	table = service_command_line.offline ? read_files(&command->to_caller) : service_exports();
	if (!table)
		return false;
	question.table = table;
	explain_each(command, question, &host);
	exports_free(table);
	return is_admitted(command->result);
}
