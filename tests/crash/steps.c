/*
 * The steps of the workload. Each picks what to change, enters that as asked, announces it to the
 * journal, and only then calls. Each changes something that an audit can see.
 */
#include "tests/client/local.h"
#include "tests/crash/workload.h"

enum {
	FILES = 1 << FT_REG,
	FILES_AND_DIRS = FILES | 1 << FT_DIR,
	SPECIALS = 1 << FT_LNK | 1 << FT_FIFO, /* the server cannot open these to sync them */
	ANY_TYPE = FILES_AND_DIRS | SPECIALS,
	NO_OBJECT = 1 << 0,
	MAX_WRITE_CELLS = 16,
	FIRST_MTIME = 1000000000,
};

static uint32_t below(struct workload *workload, uint32_t limit)
{
	return random_below(&workload->ledger.random, limit);
}

static struct ledger_object *object_at(struct workload *workload, size_t name)
{
	return &workload->ledger.asked.objects[workload->ledger.asked.names[name]];
}

static bool *uncommitted_at(struct workload *workload, size_t name)
{
	return &workload->ledger.uncommitted[workload->ledger.asked.names[name]];
}

/* A name that leads to one of @types, or for NO_OBJECT is free. */
static bool pick(struct workload *workload, unsigned int types, size_t *name)
{
	size_t first = below(workload, LEDGER_NAMES);

	for (size_t i = 0; i < LEDGER_NAMES; i++) {
		*name = (first + i) % LEDGER_NAMES;
		if (types & 1U << object_at(workload, *name)->type)
			return true;
	}
	return false;
}

/* A file whose whole content has been promised. */
static struct ledger_object *pick_settled(struct workload *workload)
{
	size_t name;

	return pick(workload, FILES, &name) && !*uncommitted_at(workload, name)
		       ? object_at(workload, name)
		       : NULL;
}

static void announce(struct workload *workload)
{
	ledger_append(&workload->ledger, workload->journal);
	if (workload->before_call)
		workload->before_call();
}

static void set_name(struct workload *workload, size_t name, size_t object)
{
	struct ledger_tree *tree = &workload->ledger.asked;
	size_t old = tree->names[name];

	tree->names[name] = object;
	if (old && ledger_links(tree, old) == 0)
		tree->objects[old].type = 0;
}

static uint32_t create(struct workload *workload, const struct actor *actor, int type)
{
	struct ledger *ledger = &workload->ledger;
	struct ledger_object *object = &ledger->asked.objects[1];
	uint32_t label = type == FT_LNK ? ++ledger->stamp : 0;
	size_t name;

	if (!pick(workload, NO_OBJECT, &name))
		return STEP_IMPOSSIBLE;
	while (object->type)
		object++;
	*object = (struct ledger_object){ .type = type,
					  .mode = type == FT_LNK ? 0777 : ACT_MODE(type),
					  .label = label };
	set_name(workload, name, object - ledger->asked.objects);
	announce(workload);
	return act_create(actor, ledger_dir(ledger, name), ledger_name(name).s, type,
			  text("%u", label).s, &object->fh);
}

static uint32_t remove_name(struct workload *workload, const struct actor *actor, int types)
{
	enum file_type type;
	size_t name;

	if (!pick(workload, types, &name))
		return STEP_IMPOSSIBLE;
	type = object_at(workload, name)->type;
	set_name(workload, name, 0);
	announce(workload);
	return act_remove(actor, ledger_dir(&workload->ledger, name), ledger_name(name).s, type);
}

static uint32_t rename_name(struct workload *workload, const struct actor *actor, int replace)
{
	struct ledger *ledger = &workload->ledger;
	size_t from, to;

	if (!pick(workload, ANY_TYPE, &from) ||
	    !pick(workload, replace ? 1U << object_at(workload, from)->type : NO_OBJECT, &to) ||
	    object_at(workload, from) == object_at(workload, to))
		return STEP_IMPOSSIBLE;
	set_name(workload, to, ledger->asked.names[from]);
	set_name(workload, from, 0);
	announce(workload);
	return act_rename(actor, ledger_dir(ledger, from), ledger_name(from).s,
			  ledger_dir(ledger, to), ledger_name(to).s);
}

static uint32_t link_name(struct workload *workload, const struct actor *actor, int types)
{
	struct ledger *ledger = &workload->ledger;
	size_t from, to;

	if (!pick(workload, types, &from) || !pick(workload, NO_OBJECT, &to))
		return STEP_IMPOSSIBLE;
	set_name(workload, to, ledger->asked.names[from]);
	announce(workload);
	return act_link(actor, &object_at(workload, from)->fh, ledger_dir(ledger, to),
			ledger_name(to).s);
}

static uint32_t set_attributes(struct workload *workload, const struct actor *actor, int types)
{
	uint32_t stamp = ++workload->ledger.stamp;
	struct v3_sattr attr = { .set = (int[]){ SET_UID, SET_MTIME,
						 SET_MODE }[below(workload, 3)] };
	struct ledger_object *object;
	size_t name;

	if (!pick(workload, types, &name))
		return STEP_IMPOSSIBLE;
	object = object_at(workload, name);
	if (attr.set == SET_MODE && object->type == FT_LNK)
		return STEP_IMPOSSIBLE;
	if (attr.set == SET_UID)
		attr.uid = object->uid = stamp;
	else if (attr.set == SET_MTIME)
		attr.mtime.tv_sec = object->mtime = FIRST_MTIME + stamp;
	else
		attr.mode = object->mode = (object->mode + 1 + below(workload, 0776)) & 0777;
	announce(workload);
	return act_setattr(actor, &object->fh, &attr);
}

static uint32_t set_label(struct workload *workload, const struct actor *actor, int types)
{
	struct ledger_object *object;
	size_t name;

	if (!pick(workload, types, &name))
		return STEP_IMPOSSIBLE;
	object = object_at(workload, name);
	object->label = ++workload->ledger.stamp;
	announce(workload);
	return act_set_xattr(actor, &object->fh, LEDGER_XATTR,
			     slice_from_string(text("%u", object->label).s));
}

static void resize(struct ledger_object *file, uint32_t ncells)
{
	file->mtime = 0;
	file->content.ncells = ncells;
	for (size_t i = ncells; i < LEDGER_CELLS; i++)
		file->content.cells[i] = 0;
}

static uint32_t truncate_file(struct workload *workload, const struct actor *actor, int unused)
{
	struct ledger_object *file = pick_settled(workload);
	uint32_t ncells = below(workload, LEDGER_CELLS);

	if (!file || ncells == file->content.ncells)
		return STEP_IMPOSSIBLE;
	resize(file, ncells);
	announce(workload);
	return act_setattr(actor, &file->fh,
			   &(struct v3_sattr){ .set = SET_SIZE, .size = ncells * CELL_SIZE });
}

/* A reply with another verifier, or a short count, promises less than was asked. */
static uint32_t judge(const struct workload *workload, const struct v3_written *written,
		      uint32_t count, enum stability stability)
{
	expect(written->committed >= stability, "less stable than was asked");
	return written->count == count && written->verifier == workload->ledger.verifier ? ST_OK
											 : ST_IO;
}

static uint32_t write_cells(struct workload *workload, const struct actor *actor, int stability)
{
	uint32_t count = 1 + below(workload, MAX_WRITE_CELLS);
	uint32_t first = below(workload, LEDGER_CELLS - count + 1);
	uint8_t data[MAX_WRITE_CELLS][CELL_SIZE];
	struct ledger_object *file;
	struct v3_written written;
	size_t name;

	if (!pick(workload, FILES, &name) ||
	    (stability != WRITE_UNSTABLE && *uncommitted_at(workload, name)))
		return STEP_IMPOSSIBLE;
	file = object_at(workload, name);
	resize(file, MAX(file->content.ncells, first + count));
	for (size_t i = 0; i < count; i++)
		ledger_fill_cell(data[i],
				 file->content.cells[first + i] = ++workload->ledger.stamp);
	*uncommitted_at(workload, name) = stability == WRITE_UNSTABLE;
	announce(workload);
	return act_write(actor, &file->fh, first * CELL_SIZE, slice_make(data, count * CELL_SIZE),
			 stability, &written)
		       ?: judge(workload, &written, count * CELL_SIZE, stability);
}

static uint32_t commit(struct workload *workload, const struct actor *actor, int unused)
{
	struct v3_written written = { 0 };

	for (size_t name = 0; name < LEDGER_NAMES; name++) {
		if (!*uncommitted_at(workload, name))
			continue;
		*uncommitted_at(workload, name) = false;
		announce(workload);
		return act_commit(actor, &object_at(workload, name)->fh, &written)
			       ?: judge(workload, &written, 0, WRITE_UNSTABLE);
	}
	return STEP_IMPOSSIBLE;
}

static struct v4_range range_of(uint32_t first, uint32_t end)
{
	return (struct v4_range){ first * CELL_SIZE, (end - first) * CELL_SIZE };
}

static uint32_t allocate(struct workload *workload, const struct actor *actor, int op)
{
	struct ledger_object *file = pick_settled(workload);
	uint32_t first = below(workload, LEDGER_CELLS);
	uint32_t end = first + 1 + below(workload, LEDGER_CELLS - first);

	if (!file ||
	    (op == OP_ALLOCATE ? end <= file->content.ncells : !file->content.cells[first]))
		return STEP_IMPOSSIBLE;
	resize(file, op == OP_ALLOCATE ? end : file->content.ncells);
	for (size_t i = first; i < end && op == OP_DEALLOCATE; i++)
		file->content.cells[i] = 0;
	announce(workload);
	return act_allocate(actor, op, &file->fh, range_of(first, end));
}

static uint32_t copy(struct workload *workload, const struct actor *actor, int unused)
{
	struct ledger_object *from = pick_settled(workload), *to = pick_settled(workload);
	uint32_t first = below(workload, LEDGER_CELLS), end;
	struct v3_written written;

	if (!from || !to || first >= from->content.ncells ||
	    from->content.cells[first] == to->content.cells[first])
		return STEP_IMPOSSIBLE;
	end = from->content.ncells;
	resize(to, MAX(to->content.ncells, end));
	for (size_t i = first; i < end; i++)
		to->content.cells[i] = from->content.cells[i];
	announce(workload);
	return act_copy(actor, &from->fh, &to->fh, range_of(first, end), &written)
		       ?: judge(workload, &written, range_of(first, end).length, WRITE_FILE_SYNC);
}

/* A client goes on record with its first open, and off it when it destroys its id. */
static uint32_t hold(struct workload *workload, const struct actor *unused, int wanted)
{
	size_t holder = below(workload, LEDGER_HOLDERS);
	struct session *session = &workload->holders[holder];
	struct v4_file *file = &workload->locks[holder];
	uint32_t status;

	if (workload->ledger.asked.holds_lock[holder] == wanted)
		return STEP_IMPOSSIBLE;
	workload->ledger.asked.holds_lock[holder] = wanted;
	announce(workload);
	if (wanted)
		return workload_take_lock(workload, holder, false);
	status = v4_unlock(file, WHOLE_FILE) ?: v4_close(file) ?: v4_logout(session);
	if (status == ST_OK)
		v4_login(session, workload->client, session->minor, text("%s", session->owner).s);
	return status;
}

enum {
	ALL = (1 << DIALECTS) - 1,
	V4_2 = 1 << DIALECT_4_2,
	/* An NFSv4.0 client on record would make each grace period run to its end. */
	BUT_4_0 = ALL & ~(1 << DIALECT_4_0),
};

const struct step workload_steps[] = {
	{ "create a file", create, FT_REG, BUT_4_0, PROMISES_FILES },
	{ "make a directory", create, FT_DIR, ALL, PROMISES_FILES },
	{ "make a symbolic link", create, FT_LNK, ALL, PROMISES_FILES },
	{ "make a pipe", create, FT_FIFO, ALL, PROMISES_FILES },
	{ "link a file", link_name, FILES, ALL, PROMISES_FILES },
	{ "link a special file", link_name, SPECIALS, ALL, PROMISES_FILES },
	{ "remove a file", remove_name, FILES, ALL, PROMISES_FILES },
	{ "remove a directory", remove_name, 1 << FT_DIR, ALL, PROMISES_FILES },
	{ "remove a special file", remove_name, SPECIALS, ALL, PROMISES_FILES },
	{ "remove anything", remove_name, ANY_TYPE, ALL, PROMISES_FILES },
	{ "rename", rename_name, false, ALL, PROMISES_FILES },
	{ "rename over another", rename_name, true, ALL, PROMISES_FILES },
	{ "set attributes", set_attributes, FILES_AND_DIRS, ALL, PROMISES_FILES },
	{ "set a special file's attributes", set_attributes, SPECIALS, ALL, PROMISES_FILES },
	{ "truncate", truncate_file, 0, ALL, PROMISES_FILES },
	{ "write unstably", write_cells, WRITE_UNSTABLE, ALL, PROMISES_NOTHING },
	{ "write with DATA_SYNC", write_cells, WRITE_DATA_SYNC, ALL, PROMISES_FILES },
	{ "write with FILE_SYNC", write_cells, WRITE_FILE_SYNC, ALL, PROMISES_FILES },
	{ "commit", commit, 0, ALL, PROMISES_FILES },
	{ "allocate", allocate, OP_ALLOCATE, V4_2, PROMISES_FILES },
	{ "deallocate", allocate, OP_DEALLOCATE, V4_2, PROMISES_FILES },
	{ "copy", copy, 0, V4_2, PROMISES_FILES },
	{ "set an extended attribute", set_label, FILES_AND_DIRS, V4_2, PROMISES_FILES },
	{ "go on record", hold, true, V4_2, PROMISES_RECORD },
	{ "go off record", hold, false, V4_2, PROMISES_RECORD },
};

const size_t workload_nsteps = ARRAY_SIZE(workload_steps);
