/*
 * Hints in a snapshot, which spare the successor a scan of each export that is served by name. All
 * are copied while the server still serves, and in the pause only those that have been noted since.
 * Their tags are left out, since the first copy's could be out of date.
 */
#include "nfs/fs/handle/hints.h"
#include "nfs/fs/snapshot.h"

static uint64_t bulk_epoch;

static void put_hint(uint32_t fs_id, const struct hint *hint, void *arg)
{
	struct xdr_out *out = arg;

	xdr_put_u32(out, fs_id);
	xdr_put_u64(out, hint->id.dev);
	xdr_put_u64(out, hint->id.ino);
	xdr_put_u64(out, hint->parent.dev);
	xdr_put_u64(out, hint->parent.ino);
	xdr_put_bool(out, hint->is_directory);
	xdr_put_string(out, hint->name);
}

static int save_bulk(struct snapshot_out *out)
{
	bulk_epoch = hints_new_epoch();
	hints_each(0, put_hint, &out->xdr);
	return 0;
}

static int save_latest(struct snapshot_out *out)
{
	hints_each(bulk_epoch, put_hint, &out->xdr);
	return 0;
}

static int restore(struct snapshot_in *in)
{
	while (xdr_left(&in->xdr) > 0) {
		uint32_t fs_id = xdr_get_u32(&in->xdr);
		struct fs_name name;
		struct hint hint = { .name = name.text };

		hint.id.dev = xdr_get_u64(&in->xdr);
		hint.id.ino = xdr_get_u64(&in->xdr);
		hint.parent.dev = xdr_get_u64(&in->xdr);
		hint.parent.ino = xdr_get_u64(&in->xdr);
		hint.is_directory = xdr_get_bool(&in->xdr);
		snapshot_get_string(in, name.text, sizeof(name.text));
		hint_note(fs_id, &hint, HINT_NEEDED);
	}
	return 0;
}

const struct snapshot_section hints_bulk_section = { "names", 1, .optional = true,
						     .save = save_bulk, .restore = restore };
const struct snapshot_section hints_latest_section = { "latest names", 1, .optional = true,
						       .save = save_latest, .restore = restore };
