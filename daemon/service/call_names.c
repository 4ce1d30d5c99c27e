#include "daemon/service/call_names.h"

#include <inttypes.h>

#include "daemon/service/service.h"
#include "nfs/common/export_set.h"
#include "nfs/fs/path.h"

struct export_name {
	uint64_t subject;
	const char *path;
};

static int by_subject(const void *left, const void *right)
{
	const struct export_name *a = left, *b = right;

	return (a->subject > b->subject) - (a->subject < b->subject);
}

void export_names_free(struct export_names *names)
{
	exports_free(names->table);
	free(names->sorted);
	*names = (struct export_names){ 0 };
}

static void refresh(struct export_names *names)
{
	struct exports_table *table = service_exports();

	if (table == names->table) {
		exports_free(table);
		return;
	}
	export_names_free(names);
	names->table = table;
	names->sorted = calloc(table->count + 1, sizeof(*names->sorted));
	if (!names->sorted)
		return;
	for (size_t i = 0; i < table->count; i++)
		names->sorted[i] = (struct export_name){ nfs_export_id(&table->exports[i]),
							 table->exports[i].path };
	qsort(names->sorted, table->count, sizeof(*names->sorted), by_subject);
}

static const char *find(const struct export_names *names, uint64_t subject)
{
	const struct export_name key = { .subject = subject }, *name = NULL;

	if (names->sorted)
		name = bsearch(&key, names->sorted, names->table->count, sizeof(key), by_subject);
	return name ? name->path : NULL;
}

const char *export_name(struct export_names *names, uint64_t subject)
{
	if (subject && !find(names, subject))
		refresh(names);
	return find(names, subject);
}

void call_place_find(struct call_place *place, struct export_names *names, uint64_t subject,
		     uint64_t device, uint64_t inode)
{
	place->export = export_name(names, subject);
	place->inode = inode;
	if (!inode || !fs_inode_path((struct fs_inode_id){ device, inode }, place->file))
		place->file[0] = '\0';
}

void call_place_print(const struct call_place *place, FILE *out)
{
	if (!*place->file && place->inode)
		fprintf(out, "inode %" PRIu64 " in ", place->inode);
	exports_print_word(*place->file ? place->file : place->export ?: "-", out);
}

struct call_word call_operation_word(const char *program, const char *operation)
{
	struct call_word word = { "-" };

	if (program && operation)
		snprintf(word.text, sizeof(word.text), "%s.%s", program, operation);
	return word;
}

struct call_word call_user_word(int64_t user)
{
	struct call_word word = { "-" };

	if (user != RPC_NO_USER)
		snprintf(word.text, sizeof(word.text), "%" PRId64, user);
	return word;
}

void call_times_print(const struct call_info *call, FILE *out)
{
	fprintf(out, "%.2f ms (%.2f queued", ms_from_ns(call->total_ns),
		ms_from_ns(call->queued_ns));
	if (call->held_by)
		fprintf(out, ", %.2f held by %s", ms_from_ns(call->held_ns), call->held_by);
	if (call->waited_for)
		fprintf(out, ", %.2f waiting for %s", ms_from_ns(call->waited_ns),
			call->waited_for);
	fprintf(out, ", %.2f running)", ms_from_ns(call_running_ns(call)));
}
