/*
 * `rnfsctl explain ADDRESS PATH [FLAVOR]`: says what that client gets if it mounts the path, and
 * what decided. It fails unless some version of NFS admits the client.
 */
#include "daemon/control/control.h"
#include "daemon/control/verdict.h"
#include "daemon/service/service.h"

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

/* The result's own keys are those of the first verdict, which admits the client if either does. */
static bool explain(struct command *command, const struct question *question)
{
	struct version {
		const char *key, *remark;
		struct verdict verdict;
	} v3 = { .key = "nfs3", .remark = " (NFSv3)" },
	  v4 = { .key = "nfs4", .remark = " (NFSv4)" };
	const struct nfs_settings *served = &service_settings.nfs;
	struct version *first = &v3, *second = &v4;
	bool differ;
	json_t *facts;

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

	facts = show(command->text, &first->verdict, differ ? first->remark : "");
	json_object_update(command->result, facts);
	json_object_set_new(command->result, first->key, facts);
	if (served->v3 && served->v4)
		json_object_set_new(
			command->result, second->key,
			differ ? show(command->text, &second->verdict, second->remark)
			       : json_deep_copy(json_object_get(command->result, first->key)));
	return first->verdict.admitted;
}

bool command_explain(struct command *command)
{
	struct question question = {
		.path = command->argv[2],
		.flavor = command->argc > 3 ? command->argv[3] : NULL,
	};
	struct exports_table *table;
	bool admitted;

	if (!addr_parse(command->argv[1], &question.addr))
		return report(&command->to_caller, LOG_ERR,
			      "\"%s\" is not an address; give the client's, as in 192.0.2.1",
			      command->argv[1]);
	if (question.path[0] != '/' || strlen(question.path) >= PATH_MAX)
		return report(
			&command->to_caller, LOG_ERR,
			"give the absolute path that the client mounts, of less than %d bytes",
			PATH_MAX);
	question.table = table = service_exports();
	admitted = explain(command, &question);
	exports_free(table);
	return admitted;
}
