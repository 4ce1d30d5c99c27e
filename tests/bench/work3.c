/* The benchmark's NFSv3 calls, and the checks on their replies. */
#include "tests/bench/bench.h"

enum {
	LISTING_NAMES = 8192 /* READDIRPLUS's dircount */
};

void work3_encode(struct call *call, struct slot *slot, const struct run *run)
{
	switch (slot->work) {
	case WORK_GETATTR:
		v3_start(call, V3_GETATTR, work_file(slot), NULL);
		break;
	case WORK_LOOKUP:
		v3_start(call, V3_LOOKUP, work_dir(slot), slot->name);
		break;
	case WORK_READDIR:
		v3_put_readdir(call, work_dir(slot), true, &slot->listing, slot->size);
		patch_u32(call, call->out.len - 2 * sizeof(uint32_t), LISTING_NAMES);
		break;
	case WORK_CREATE:
		if (slot->undoing)
			v3_start(call, V3_REMOVE, work_dir(slot), slot->name);
		else
			v3_put_create(call, work_dir(slot), slot->name, CREATE_UNCHECKED,
				      V3_MODE(0644));
		break;
	case WORK_READ:
		v3_put_read(call, work_file(slot), slot->offset, slot->size);
		break;
	case WORK_WRITE:
	case WORK_SYNC:
		data_stamp(v3_put_write(call, work_file(slot), slot->offset, slot->size,
					work_stability(run)),
			   slot->offset, slot->size);
		break;
	case WORK_ACCESS:
		put_u32(v3_start(call, V3_ACCESS, work_file(slot), NULL),
			WORK_RIGHTS | MAY_EXECUTE);
		break;
	case WORK_SETATTR:
		v3_put_sattr(v3_start(call, V3_SETATTR, work_file(slot), NULL),
			     &(struct v3_sattr){ .set = SET_ATIME_NOW | SET_MTIME_NOW });
		put_u32(call, false); /* no guard */
		break;
	case WORK_FSSTAT:
		v3_start(call, V3_FSSTAT, work_dir(slot), NULL);
		break;
	default:
		give_up("NFSv3 has no such call");
	}
}

static unsigned int check_listing(struct call *call, struct slot *slot, const struct run *run)
{
	struct v3_entry entry;
	unsigned int entries = 0;

	check_status(v3_get_readdir(call, &slot->listing));
	for (; v3_get_entry(call, &slot->listing, &entry); entries++) {
		expect(entry.name[0] != 'f' || (entry.attr.present && entry.fh.len),
		       "a bare entry");
		check_entry(run, slice_from_string(entry.name), entry.attr.fileid);
	}
	return entries;
}

/* The rights end the reply. */
static void check_access(struct call *call)
{
	check_status(get_u32(call_finish(call)));
	get_fixed(call, get_left(call) - sizeof(uint32_t));
	expect(get_u32(call) == WORK_RIGHTS, "ACCESS gave other rights");
}

unsigned int work3_check(struct call *call, struct slot *slot, const struct run *run)
{
	struct v3_written written;
	struct v3_object object;
	struct v3_data data;

	switch (slot->work) {
	case WORK_GETATTR:
		check_status(v3_get_getattr(call, &object.attr));
		check_inode(run, slot->file, object.attr.fileid);
		break;
	case WORK_LOOKUP:
		check_status(v3_get_lookup(call, &object));
		if (run->handles)
			run->handles[slot->file] = object.fh;
		check_inode(run, slot->file, object.attr.fileid);
		break;
	case WORK_READDIR:
		return check_listing(call, slot, run);
	case WORK_CREATE:
		check_status(slot->undoing ? v3_get_wcc(call, &object.dir)
					   : v3_get_created(call, &object));
		break;
	case WORK_READ:
		if (is_put_off(run, v3_get_read(call, &data)))
			return 0;
		data_check(data.bytes, slot->offset, slot->size);
		break;
	case WORK_ACCESS:
		check_access(call);
		break;
	case WORK_SETATTR:
		check_status(v3_get_wcc(call, &object.dir));
		break;
	case WORK_FSSTAT:
		check_status(get_u32(call_finish(call)));
		break;
	default:
		check_status(v3_get_write(call, &written));
		check_written(slot, written.count, written.committed);
		break;
	}
	return 1;
}
