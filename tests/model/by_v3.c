#include "tests/model/model.h"

enum {
	LISTING_SIZE = 300, /* so that most take several calls */
};

static uint32_t see_attr(uint32_t status, const struct v3_attr *attr, struct buffer *seen)
{
	if (status == ST_OK)
		model_see_attr(seen, (struct model_attr){ attr->type, attr->mode, attr->nlink,
							  attr->uid, attr->gid, attr->size });
	return status;
}

static uint32_t see_bytes(uint32_t status, const struct slice *bytes, struct buffer *seen)
{
	if (status == ST_OK)
		buffer_append(seen, bytes->data, bytes->len);
	return status;
}

static uint32_t see_names(struct client *caller, const struct fh *dir, struct buffer *seen)
{
	struct v3_listing listing = { 0 };
	struct v3_entry entry;

	while (!listing.eof) {
		struct call *call =
			v3_put_readdir(call_scratch(caller), dir, false, &listing, LISTING_SIZE);
		uint32_t status;

		call_send(call);
		status = v3_get_readdir(call, &listing);
		if (status != ST_OK)
			return status;
		while (v3_get_entry(call, &listing, &entry)) {
			if (entry.name[0] != '.')
				buffer_append(seen, entry.name, strlen(entry.name) + 1);
		}
	}
	return ST_OK;
}

uint32_t model_by_v3(struct client *caller, const struct model_op *op, struct buffer *seen)
{
	struct v3_sattr change = {
		.mode = op->value, .uid = op->value, .gid = op->value, .size = op->offset
	};
	const struct fh *fh = &op->file->fh;
	struct v3_object found;
	struct v3_data data;

	switch (op->verb) {
	case MODEL_CREATE:
		return v3_create(caller, fh, op->name, CREATE_GUARDED, V3_MODE(0644), NULL);
	case MODEL_MKDIR:
		return v3_mkdir(caller, fh, op->name, V3_MODE(0755), NULL);
	case MODEL_SYMLINK:
		return v3_symlink(caller, fh, op->name, op->other_name, NULL);
	case MODEL_REMOVE:
		return (op->names_directory ? v3_rmdir : v3_remove)(caller, fh, op->name, NULL);
	case MODEL_RENAME:
		return v3_rename(caller, fh, op->name, &op->other->fh, op->other_name, NULL);
	case MODEL_LINK:
		return v3_link(caller, &op->other->fh, fh, op->name, NULL);
	case MODEL_LOOKUP:
		return see_attr(v3_lookup(caller, fh, op->name, &found), &found.attr, seen);
	case MODEL_LIST:
		return see_names(caller, fh, seen);
	case MODEL_STAT:
		return see_attr(v3_getattr(caller, fh, &found.attr), &found.attr, seen);
	case MODEL_WRITE:
		return v3_write(caller, fh, op->offset, op->bytes, WRITE_UNSTABLE, NULL);
	case MODEL_READ:
		return see_bytes(v3_read(caller, fh, op->offset, op->bytes.len, &data), &data.bytes,
				 seen);
	case MODEL_READLINK:
		return see_bytes(v3_readlink(caller, fh, &data.bytes), &data.bytes, seen);
	default:
		change.set = op->verb == MODEL_CHMOD   ? SET_MODE
			     : op->verb == MODEL_CHOWN ? SET_UID | SET_GID
						       : SET_SIZE;
		return v3_setattr(caller, fh, &change, NULL, NULL);
	}
}
