/* The benchmark's NFSv4.1 calls, and the checks on their replies. */
#include "tests/bench/bench.h"

/* What the Linux client asks for. */
#define USUAL_ATTRS                                                                           \
	(ATTR(TYPE) | ATTR(CHANGE) | ATTR(SIZE) | ATTR(FSID) | ATTR(FILEID) | ATTR(MODE) |    \
	 ATTR(NUMLINKS) | ATTR(OWNER) | ATTR(OWNER_GROUP) | ATTR(RAWDEV) | ATTR(SPACE_USED) | \
	 ATTR(TIME_ACCESS) | ATTR(TIME_METADATA) | ATTR(TIME_MODIFY) | ATTR(MOUNTED_ON_FILEID))

/* time_access_set and time_modify_set, and space_avail, space_free and space_total. */
#define TIMES_TO_SET (UINT64_C(1) << 48 | UINT64_C(1) << 54)
#define SPACE_ATTRS  (UINT64_C(7) << 42)

enum {
	BEFORE_FILEID = 36, /* bytes of USUAL_ATTRS */
	SET_TO_SERVER_TIME = 0,
};

static void encode_create(struct call *call, struct slot *slot)
{
	static const struct stateid current = { .seqid = 1 };

	if (slot->undoing) {
		put_string(v4_op(call, OP_REMOVE), slot->name);
		return;
	}
	v4_put_open(call, &slot->own, slot->name);
	put_u32(v4_op(call, OP_CLOSE), 0);
	put_stateid(call, &current);
}

static void encode_open(struct call *call, struct slot *slot)
{
	if (slot->undoing) {
		put_u32(v4_op(call, OP_CLOSE), 0);
		put_stateid(call, &slot->own.stateid);
		return;
	}
	v4_put_open(call, &slot->own, slot->name);
	v4_op(call, OP_GETFH);
	put_bitmap(v4_op(call, OP_GETATTR), USUAL_ATTRS);
}

static void encode_lock(struct call *call, struct slot *slot)
{
	put_u32(v4_op(call, slot->undoing ? OP_LOCKU : OP_LOCK), LOCK_EXCLUSIVE);
	put_u32(call, 0); /* LOCKU's seqid, or LOCK's "reclaim" */
	if (slot->undoing)
		put_stateid(call, &slot->own.lock_stateid);
	put_u64(call, slot->offset);
	put_u64(call, 1);
	if (slot->undoing)
		return;
	put_u32(call, false); /* the owner is not new */
	put_stateid(call, &slot->own.lock_stateid);
	put_u32(call, 0);
}

static const struct fh *subject_of(const struct slot *slot)
{
	switch (slot->work) {
	case WORK_OPEN:
		return slot->undoing ? &slot->own.fh : work_dir(slot);
	case WORK_LOOKUP:
	case WORK_READDIR:
	case WORK_CREATE:
	case WORK_FSSTAT:
		return work_dir(slot);
	default:
		return work_file(slot);
	}
}

static const struct stateid *stateid_of(const struct slot *slot)
{
	return slot->run->load.work == WORK_SITE ? &slot->own.stateid : &slot->big->stateid;
}

static void encode_touch(struct call *call)
{
	size_t begun;

	put_stateid(v4_op(call, OP_SETATTR), NULL);
	begun = put_attrs_begin(call, TIMES_TO_SET);
	put_u32(call, SET_TO_SERVER_TIME);
	put_u32(call, SET_TO_SERVER_TIME);
	put_attrs_end(call, begun);
}

void work4_encode(struct call *call, struct slot *slot, const struct run *run)
{
	v4_sequence(call, slot->session, slot->index, false);
	v4_put_fh(call, subject_of(slot));
	switch (slot->work) {
	case WORK_LOOKUP:
		put_string(v4_op(call, OP_LOOKUP), slot->name);
		v4_op(call, OP_GETFH);
		/* fall through */
	case WORK_GETATTR:
		put_bitmap(v4_op(call, OP_GETATTR), USUAL_ATTRS);
		break;
	case WORK_READDIR:
		v4_put_readdir(call, slot->listing.cookie, slot->size, USUAL_ATTRS);
		break;
	case WORK_CREATE:
		encode_create(call, slot);
		break;
	case WORK_OPEN:
		encode_open(call, slot);
		break;
	case WORK_LOCK:
		encode_lock(call, slot);
		break;
	case WORK_READ:
		v4_put_read(call, stateid_of(slot), slot->offset, slot->size);
		break;
	case WORK_WRITE:
	case WORK_SYNC:
		data_stamp(v4_put_write(call, stateid_of(slot), slot->offset, slot->size,
					work_stability(run)),
			   slot->offset, slot->size);
		break;
	case WORK_ACCESS:
		put_u32(v4_op(call, OP_ACCESS), WORK_RIGHTS | MAY_EXECUTE);
		put_bitmap(v4_op(call, OP_GETATTR), USUAL_ATTRS);
		break;
	case WORK_SETATTR:
		encode_touch(call);
		put_bitmap(v4_op(call, OP_GETATTR), USUAL_ATTRS);
		break;
	case WORK_FSSTAT:
		put_bitmap(v4_op(call, OP_GETATTR), SPACE_ATTRS);
		break;
	case WORK_SITE:
		give_up("the mix is no call");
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

static unsigned int check_listing(struct call *call, struct slot *slot, const struct run *run)
{
	unsigned int entries = 0;

	check_status(v4_first(call, OP_READDIR));
	for (get_u64(call); get_bool(call); entries++) {
		struct slice name;

		slot->listing.cookie = get_u64(call);
		name = get_opaque(call);
		check_entry(run, name, get_v4_fileid(call));
	}
	slot->listing.eof = get_bool(call);
	return entries;
}

/* The GETFH and GETATTR after a LOOKUP or an OPEN. */
static void check_found(struct call *call, struct slot *slot, struct fh *fh)
{
	get_fh(call, fh);
	check_status(v4_next(call, OP_GETATTR));
	check_inode(slot->run, slot->file, get_v4_fileid(call));
}

static void check_open(struct call *call, struct slot *slot)
{
	check_status(v4_first(call, slot->undoing ? OP_CLOSE : OP_OPEN));
	if (slot->undoing)
		return;
	v4_get_open(call, &slot->own);
	check_status(v4_next(call, OP_GETFH));
	check_found(call, slot, &slot->own.fh);
}

unsigned int work4_check(struct call *call, struct slot *slot, const struct run *run)
{
	uint32_t count;

	switch (slot->work) {
	case WORK_GETATTR:
		check_status(v4_first(call, OP_GETATTR));
		check_inode(run, slot->file, get_v4_fileid(call));
		break;
	case WORK_LOOKUP:
		check_status(v4_first(call, OP_GETFH));
		check_found(call, slot, run->handles ? &run->handles[slot->file] : &slot->own.fh);
		break;
	case WORK_OPEN:
		check_open(call, slot);
		break;
	case WORK_LOCK:
		check_status(v4_first(call, slot->undoing ? OP_LOCKU : OP_LOCK));
		get_stateid(call, &slot->own.lock_stateid);
		break;
	case WORK_READDIR:
		return check_listing(call, slot, run);
	case WORK_CREATE:
		check_status(v4_first(call, slot->undoing ? OP_REMOVE : OP_OPEN));
		check_status(call->compound.status);
		break;
	case WORK_READ:
		if (is_put_off(run, v4_first(call, OP_READ)))
			return 0;
		get_bool(call);
		data_check(get_payload(call), slot->offset, slot->size);
		break;
	case WORK_WRITE:
	case WORK_SYNC:
		check_status(v4_first(call, OP_WRITE));
		count = get_u32(call);
		check_written(slot, count, get_u32(call));
		break;
	case WORK_ACCESS:
		check_status(v4_first(call, OP_ACCESS));
		get_u32(call); /* the rights that were checked */
		expect(get_u32(call) == WORK_RIGHTS, "ACCESS gave other rights");
		break;
	default:
		check_status(v4_first(call, slot->work == WORK_SETATTR ? OP_SETATTR : OP_GETATTR));
		check_status(call->compound.status);
		break;
	}
	return 1;
}
