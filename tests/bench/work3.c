/* The benchmark's NFSv3 calls, and the checks on their replies. */
#include "tests/bench/bench.h"

enum {
	LISTING_NAMES = 8192 /* READDIRPLUS's dircount */
};

void work3_encode(struct call *call, struct slot *slot, const struct run *run)
{
	switch (run->load.work) {
	case WORK_GETATTR:
		v3_start(call, V3_GETATTR, &run->handles[slot->file], NULL);
		break;
	case WORK_LOOKUP:
		v3_start(call, V3_LOOKUP, &run->dir, slot->name);
		break;
	case WORK_READDIR:
		v3_put_readdir(call, &run->dir, true, &slot->listing, BENCH_LISTING);
		patch_u32(call, call->out.len - 2 * sizeof(uint32_t), LISTING_NAMES);
		break;
	case WORK_CREATE:
		if (slot->undoing)
			v3_start(call, V3_REMOVE, &run->dir, slot->name);
		else
			v3_put_create(call, &run->dir, slot->name, CREATE_UNCHECKED, V3_MODE(0644));
		break;
	case WORK_READ:
		v3_put_read(call,
			    work_is_on_big(&run->load) ? &run->big : &run->handles[slot->file],
			    slot->offset, run->load.size);
		break;
	case WORK_WRITE:
	case WORK_SYNC:
		data_stamp(v3_put_write(call, &run->big, slot->offset, run->load.size,
					work_stability(run)),
			   slot->offset, run->load.size);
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
		expect(entry.name[0] == '.' || (entry.attr.present && entry.fh.len),
		       "a bare entry");
		check_entry(run, slice_from_string(entry.name), entry.attr.fileid);
	}
	return entries;
}

unsigned int work3_check(struct call *call, struct slot *slot, const struct run *run)
{
	struct v3_written written;
	struct v3_object object;
	struct v3_data data;

	switch (run->load.work) {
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
		data_check(data.bytes, slot->offset, run->load.size);
		break;
	default:
		check_status(v3_get_write(call, &written));
		check_written(run, written.count, written.committed);
		break;
	}
	return 1;
}
