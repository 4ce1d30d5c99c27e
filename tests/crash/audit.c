/* Compares a server that has crashed with the ledger, and makes the ledger what was found. */
#include <stdlib.h>
#include <sys/stat.h>

#include "tests/crash/workload.h"

enum {
	ST_NOXATTR = 10095
};

#define demand(condition, ...)                                   \
	do {                                                     \
		if (!(condition) && !*workload->complaint.s)     \
			workload->complaint = text(__VA_ARGS__); \
	} while (0)

/* For the object whose two entries are @promised and @asked. */
#define demand_either(field, what)                                              \
	demand(found->field == promised->field || found->field == asked->field, \
	       "object %zu has " what " %u in place of %u", index, found->field, promised->field)

static bool lies_between(uint32_t value, uint32_t a, uint32_t b)
{
	return value >= MIN(a, b) && value <= MAX(a, b);
}

static void audit_holders(struct workload *workload, struct ledger_tree *found)
{
	const struct ledger *ledger = &workload->ledger;

	for (size_t i = 0; i < LEDGER_HOLDERS; i++) {
		uint32_t status = workload_take_lock(workload, i, true);

		found->holds_lock[i] = status == ST_OK;
		demand(status == ST_OK || status == ST_NO_GRACE || status == ST_RECLAIM_BAD,
		       "holder %zu got status %u for its reclaim", i, status);
		demand(lies_between(found->holds_lock[i], ledger->promised.holds_lock[i],
				    ledger->asked.holds_lock[i]),
		       "holder %zu %s", i, status ? "cannot reclaim" : "is still on record");
	}
}

/* Before any look-up, so that the server has nothing but the handle to go by. */
static void audit_handles(struct workload *workload)
{
	for (size_t i = 1; i <= LEDGER_NAMES; i++) {
		const struct ledger_object *promised = &workload->ledger.promised.objects[i];
		bool may_be_gone = !promised->type || !workload->ledger.asked.objects[i].type;
		uint32_t status;

		if (!promised->fh.len)
			continue;
		status = v3_getattr(workload->client, &promised->fh, NULL);
		demand(status == ST_OK ? promised->type : status == ST_STALE && may_be_gone,
		       "the handle of object %zu%s gets status %u", i,
		       promised->type ? "" : ", which was removed,", status);
	}
}

static bool leads_to(const struct ledger_tree *tree, size_t name, const struct v3_object *seen)
{
	const struct ledger_object *object = &tree->objects[tree->names[name]];

	return object->type == seen->attr.type &&
	       (!object->fh.len || fh_equal(&object->fh, &seen->fh));
}

static void audit_name(struct workload *workload, size_t name, struct ledger_tree *found)
{
	const struct ledger *ledger = &workload->ledger;
	const struct ledger_tree *tree = &ledger->promised;
	struct v3_object seen;
	uint32_t status =
		v3_lookup(workload->client, ledger_dir(ledger, name), ledger_name(name).s, &seen);

	demand(status == ST_OK || status == ST_NOENT, "name%zu gets status %u", name, status);
	if (!leads_to(tree, name, &seen))
		tree = &ledger->asked;
	demand(leads_to(tree, name, &seen), "name%zu %s", name,
	       status ? "is missing" : "leads to something that it should not");
	found->names[name] = tree->names[name];
	found->objects[tree->names[name]].fh = seen.fh;
}

static uint32_t number_in(struct slice digits)
{
	return strtoul(text("%.*s", (int)digits.len, (const char *)digits.data).s, NULL, 10);
}

static uint32_t read_label(struct workload *workload, const struct ledger_object *object)
{
	struct slice target;
	struct call *call;
	uint32_t status;

	if (object->type == FT_FIFO)
		return 0;
	if (object->type == FT_LNK) {
		status = v3_readlink(workload->client, &object->fh, &target);
		demand(status == ST_OK, "READLINK gets status %u", status);
		return status ? 0 : number_in(target);
	}
	call = v4_op(v4_begin(&workload->sessions[DIALECT_4_2], &object->fh), OP_GETXATTR);
	put_string(call, LEDGER_XATTR);
	status = v4_run(call, OP_GETXATTR);
	demand(status == ST_OK || status == ST_NOXATTR, "GETXATTR gets status %u", status);
	return status ? 0 : number_in(get_opaque(call));
}

/* Stamps only grow, so each unstable write lies between what was promised and the last. */
static void audit_content(struct workload *workload, size_t index, struct ledger_object *file)
{
	const struct ledger_content *promised = &workload->ledger.promised.objects[index].content;
	const struct ledger_content *asked = &workload->ledger.asked.objects[index].content;
	struct ledger_content *found = &file->content;
	uint8_t cell[CELL_SIZE];
	struct v3_data data;
	uint32_t status = v3_read(workload->client, &file->fh, 0, LEDGER_CELLS * CELL_SIZE, &data);

	found->ncells = data.bytes.len / CELL_SIZE;
	demand(status == ST_OK, "READ of object %zu gets status %u", index, status);
	demand(data.attr.size == found->ncells * CELL_SIZE &&
		       lies_between(found->ncells, promised->ncells, asked->ncells),
	       "object %zu has %ju bytes in place of %u", index, (uintmax_t)data.attr.size,
	       promised->ncells * CELL_SIZE);
	for (size_t i = 0; i < found->ncells; i++) {
		const uint8_t *bytes = data.bytes.data + i * CELL_SIZE;

		memcpy(&found->cells[i], bytes, sizeof(found->cells[i]));
		ledger_fill_cell(cell, found->cells[i]);
		demand(memcmp(cell, bytes, CELL_SIZE) == 0, "object %zu has garbage", index);
		demand(lies_between(found->cells[i], promised->cells[i], asked->cells[i]),
		       "object %zu has data %u in place of %u", index, found->cells[i],
		       promised->cells[i]);
	}
}

static void audit_object(struct workload *workload, size_t index, struct ledger_tree *tree)
{
	const struct ledger_object *promised = &workload->ledger.promised.objects[index];
	const struct ledger_object *asked = &workload->ledger.asked.objects[index];
	struct ledger_object *found = &tree->objects[index];
	unsigned int links = ledger_links(tree, index);
	struct v3_attr attr;

	demand(links || !promised->type || !asked->type, "object %zu has no name", index);
	if (!links || v3_getattr(workload->client, &found->fh, &attr) != ST_OK)
		return;
	found->type = attr.type;
	found->mode = attr.mode & ALLPERMS;
	found->uid = attr.uid;
	found->mtime = attr.mtime.tv_sec;
	found->label = read_label(workload, found);
	demand(attr.type == FT_DIR || attr.nlink == links,
	       "object %zu counts %u links for %u names", index, attr.nlink, links);
	/* Nothing was promised of an object whose creation was not answered. */
	if (!promised->type)
		return;
	demand_either(mode, "mode");
	demand_either(uid, "owner");
	demand_either(label, "label");
	if (promised->mtime && asked->mtime)
		demand_either(mtime, "mtime");
	if (found->type == FT_REG)
		audit_content(workload, index, found);
}

void workload_audit(struct workload *workload)
{
	struct ledger *ledger = &workload->ledger;
	struct ledger_tree found = { 0 };
	struct v3_written written;
	uint32_t status;

	audit_handles(workload);
	audit_holders(workload, &found);
	for (size_t name = 0; name < LEDGER_NAMES; name++)
		audit_name(workload, name, &found);
	for (size_t index = 1; index <= LEDGER_NAMES && !*workload->complaint.s; index++)
		audit_object(workload, index, &found);

	status = v3_commit(workload->client, &ledger->lock_file, &written);
	demand(status == ST_OK, "COMMIT gets status %u", status);
	demand(written.verifier != ledger->verifier, "the write verifier has not changed");
	ledger->verifier = written.verifier;
	ledger->promised = ledger->asked = found;
	memset(ledger->uncommitted, 0, sizeof(ledger->uncommitted));
}
