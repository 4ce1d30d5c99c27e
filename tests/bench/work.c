/* The calls that the benchmark makes, and the checks on their replies. */
#include "tests/bench/bench.h"
#include "tests/client/local.h"

/* What the Linux client asks for. */
#define USUAL_ATTRS                                                                           \
	(ATTR(TYPE) | ATTR(CHANGE) | ATTR(SIZE) | ATTR(FSID) | ATTR(FILEID) | ATTR(MODE) |    \
	 ATTR(NUMLINKS) | ATTR(OWNER) | ATTR(OWNER_GROUP) | ATTR(RAWDEV) | ATTR(SPACE_USED) | \
	 ATTR(TIME_ACCESS) | ATTR(TIME_METADATA) | ATTR(TIME_MODIFY) | ATTR(MOUNTED_ON_FILEID))

enum {
	LISTING_SIZE = 32768,
	LISTING_NAMES = 8192, /* READDIRPLUS's dircount */
	BEFORE_FILEID = 36,   /* bytes of USUAL_ATTRS */
};

static void stamp(const struct slot *slot, uint8_t *data)
{
	for (uint64_t at = slot->offset; at < slot->offset + slot->run->load.size;
	     at += BENCH_BLOCK)
		memcpy(data + (at - slot->offset), &at, sizeof(at));
}

static void check_stamps(const struct slot *slot, struct slice data)
{
	expect(data.len == slot->run->load.size, "a READ of %zu bytes", data.len);
	for (uint64_t at = slot->offset; at < slot->offset + data.len; at += BENCH_BLOCK)
		expect(memcmp(data.data + (at - slot->offset), &at, sizeof(at)) == 0,
		       "wrong data at offset %ju", (uintmax_t)at);
}

static enum stability stability(const struct run *run)
{
	return run->load.work == WORK_SYNC ? WRITE_FILE_SYNC : WRITE_UNSTABLE;
}

static void check_written(const struct run *run, uint32_t count, uint32_t committed)
{
	expect(count == run->load.size && committed >= stability(run), "a short or unstable WRITE");
}

static void check_inode(const struct run *run, size_t file, uint64_t fileid)
{
	expect(file < BENCH_FILES && fileid == run->files[file].inode, "another file's attributes");
}

static void check_entry(const struct run *run, struct slice name, uint64_t fileid)
{
	size_t file = 0;

	if (name.data[0] == '.')
		return;
	for (size_t i = 1; i < name.len; i++)
		file = 10 * file + name.data[i] - '0';
	check_inode(run, file, fileid);
}

static void ok(uint32_t status)
{
	expect(status == ST_OK, "a call failed with status %u", status);
}

static void encode_v3(struct call *call, const struct slot *slot, const struct run *run)
{
	switch (run->load.work) {
	case WORK_GETATTR:
		v3_start(call, V3_GETATTR, &run->files[slot->file].fh, NULL);
		break;
	case WORK_LOOKUP:
		v3_start(call, V3_LOOKUP, &run->dir, run->files[slot->file].name);
		break;
	case WORK_READDIR:
		v3_put_readdir(call, &run->dir, true, &(struct v3_listing){ 0 }, LISTING_SIZE);
		patch_u32(call, call->out.len - 2 * sizeof(uint32_t), LISTING_NAMES);
		break;
	case WORK_CREATE:
		if (slot->removing)
			v3_start(call, V3_REMOVE, &run->dir, slot->name);
		else
			v3_put_create(call, &run->dir, slot->name, CREATE_UNCHECKED, V3_MODE(0644));
		break;
	case WORK_READ:
		v3_put_read(call, &run->big, slot->offset, run->load.size);
		break;
	case WORK_WRITE:
	case WORK_SYNC:
		stamp(slot,
		      v3_put_write(call, &run->big, slot->offset, run->load.size, stability(run)));
		break;
	}
}

static unsigned int check_v3_listing(struct call *call, const struct run *run)
{
	struct v3_listing listing;
	struct v3_entry entry;
	unsigned int entries = 0;

	ok(v3_get_readdir(call, &listing));
	for (; v3_get_entry(call, &listing, &entry); entries++) {
		expect(entry.name[0] == '.' || (entry.attr.present && entry.fh.len),
		       "a bare entry");
		check_entry(run, slice_from_string(entry.name), entry.attr.fileid);
	}
	return entries;
}

static unsigned int check_v3(struct call *call, const struct slot *slot, const struct run *run)
{
	struct v3_written written;
	struct v3_object object;
	struct v3_data data;

	switch (run->load.work) {
	case WORK_GETATTR:
		ok(v3_get_getattr(call, &object.attr));
		check_inode(run, slot->file, object.attr.fileid);
		break;
	case WORK_LOOKUP:
		ok(v3_get_lookup(call, &object));
		check_inode(run, slot->file, object.attr.fileid);
		break;
	case WORK_READDIR:
		return check_v3_listing(call, run);
	case WORK_CREATE:
		ok(slot->removing ? v3_get_wcc(call, &object.dir) : v3_get_created(call, &object));
		break;
	case WORK_READ:
		ok(v3_get_read(call, &data));
		check_stamps(slot, data.bytes);
		break;
	case WORK_WRITE:
	case WORK_SYNC:
		ok(v3_get_write(call, &written));
		check_written(run, written.count, written.committed);
		break;
	}
	return 1;
}

static void encode_v4_create(struct call *call, struct slot *slot)
{
	static const struct stateid current = { .seqid = 1 };

	if (slot->removing) {
		put_string(v4_op(call, OP_REMOVE), slot->name);
		return;
	}
	v4_put_open(call, &slot->created, slot->name);
	put_u32(v4_op(call, OP_CLOSE), 0);
	put_stateid(call, &current);
}

static void encode_v4(struct call *call, struct slot *slot, const struct run *run)
{
	enum work work = run->load.work;

	v4_sequence(call, slot->session, slot->index, false);
	v4_put_fh(call, work == WORK_GETATTR ? &run->files[slot->file].fh
			: run->load.size     ? &run->big
					     : &run->dir);
	switch (work) {
	case WORK_LOOKUP:
		put_string(v4_op(call, OP_LOOKUP), run->files[slot->file].name);
		v4_op(call, OP_GETFH);
		/* fall through */
	case WORK_GETATTR:
		put_bitmap(v4_op(call, OP_GETATTR), USUAL_ATTRS);
		break;
	case WORK_READDIR:
		v4_put_readdir(call, 0, LISTING_SIZE, USUAL_ATTRS);
		break;
	case WORK_CREATE:
		encode_v4_create(call, slot);
		break;
	case WORK_READ:
		v4_put_read(call, &slot->big->stateid, slot->offset, run->load.size);
		break;
	case WORK_WRITE:
	case WORK_SYNC:
		stamp(slot, v4_put_write(call, &slot->big->stateid, slot->offset, run->load.size,
					 stability(run)));
		break;
	}
}

static uint64_t get_v4_fileid(struct call *call)
{
	size_t len = get_attrs_begin(call, USUAL_ATTRS);
	uint64_t fileid;

	get_fixed(call, BEFORE_FILEID);
	fileid = get_u64(call);
	get_fixed(call, len - BEFORE_FILEID - sizeof(fileid));
	return fileid;
}

static unsigned int check_v4_listing(struct call *call, const struct run *run)
{
	unsigned int entries = 0;

	ok(v4_first(call, OP_READDIR));
	for (get_u64(call); get_bool(call); entries++) {
		struct slice name;

		get_u64(call);
		name = get_opaque(call);
		check_entry(run, name, get_v4_fileid(call));
	}
	return entries;
}

static unsigned int check_v4(struct call *call, const struct slot *slot, const struct run *run)
{
	uint32_t count;

	switch (run->load.work) {
	case WORK_GETATTR:
		ok(v4_first(call, OP_GETATTR));
		check_inode(run, slot->file, get_v4_fileid(call));
		break;
	case WORK_LOOKUP:
		ok(v4_first(call, OP_GETFH));
		get_opaque(call);
		ok(v4_next(call, OP_GETATTR));
		check_inode(run, slot->file, get_v4_fileid(call));
		break;
	case WORK_READDIR:
		return check_v4_listing(call, run);
	case WORK_CREATE:
		ok(v4_first(call, slot->removing ? OP_REMOVE : OP_OPEN));
		ok(call->compound.status);
		break;
	case WORK_READ:
		ok(v4_first(call, OP_READ));
		get_bool(call);
		check_stamps(slot, get_payload(call));
		break;
	case WORK_WRITE:
	case WORK_SYNC:
		ok(v4_first(call, OP_WRITE));
		count = get_u32(call);
		check_written(run, count, get_u32(call));
		break;
	}
	return 1;
}

void work_encode(struct call *call)
{
	struct slot *slot = call->user;
	struct run *run = slot->run;

	if (run->load.size)
		slot->offset =
			random_below(&run->random, BENCH_BIG / run->load.size) * run->load.size;
	else
		slot->file = random_below(&run->random, BENCH_FILES);
	if (run->v4)
		encode_v4(call, slot, run);
	else
		encode_v3(call, slot, run);
}

unsigned int work_check(struct call *call)
{
	struct slot *slot = call->user;
	const struct run *run = slot->run;
	unsigned int done = run->v4 ? check_v4(call, slot, run) : check_v3(call, slot, run);

	slot->removing = run->load.work == WORK_CREATE && !slot->removing;
	return done;
}
