#include "tests/model/model.h"

enum {
	LISTING_SIZE = 200, /* so that most take several calls */
	MAX_OWNER = 32,
};

#define COMPARED \
	(ATTR(TYPE) | ATTR(SIZE) | ATTR(MODE) | ATTR(NUMLINKS) | ATTR(OWNER) | ATTR(OWNER_GROUP))

static uint32_t get_id(struct call *call)
{
	char owner[MAX_OWNER];

	get_string(call, owner, sizeof(owner));
	return strtoul(owner, NULL, 10);
}

static uint32_t see_attr(struct call *call, struct buffer *seen)
{
	struct model_attr attr;
	uint32_t status;

	put_bitmap(v4_op(call, OP_GETATTR), COMPARED);
	status = v4_run(call, OP_GETATTR);
	if (status != ST_OK)
		return status;
	get_attrs_begin(call, COMPARED);
	attr.type = get_u32(call);
	attr.size = get_u64(call);
	attr.mode = get_u32(call);
	attr.links = get_u32(call);
	attr.uid = get_id(call);
	attr.gid = get_id(call);
	model_see_attr(seen, attr);
	return ST_OK;
}

static uint32_t see_bytes(struct call *call, enum v4_op op, struct buffer *seen)
{
	uint32_t status = v4_run(call, op);
	struct slice bytes;

	if (status != ST_OK)
		return status;
	if (op == OP_READ)
		get_bool(call);
	bytes = get_payload(call);
	buffer_append(seen, bytes.data, bytes.len);
	return ST_OK;
}

static uint32_t see_names(struct session *session, const struct fh *dir, struct buffer *seen)
{
	for (uint64_t cookie = 0;;) {
		struct call *call = v4_begin(session, dir);
		uint32_t status;

		v4_put_readdir(call, cookie, LISTING_SIZE, 0);
		status = v4_run(call, OP_READDIR);
		if (status != ST_OK)
			return status;
		get_u64(call); /* the verifier */
		while (get_bool(call)) {
			struct slice name;

			cookie = get_u64(call);
			name = get_opaque(call);
			buffer_append(seen, name.data, name.len);
			buffer_append(seen, "", 1);
			get_attrs_begin(call, 0);
		}
		if (get_bool(call))
			return ST_OK;
	}
}

static uint32_t use_open(struct session *session, const struct model_op *op)
{
	struct v4_file file = { .access = SHARE_WRITE, .create = op->verb == MODEL_CREATE };
	uint32_t status = v4_open(session, &op->file->fh, file.create ? op->name : NULL, &file);

	if (status != ST_OK)
		return status;
	if (!file.create)
		status = v4_write(&file, op->offset, op->bytes);
	assert_ok(v4_close(&file));
	return status;
}

static uint32_t set_attr(struct call *call, const struct model_op *op)
{
	size_t begun;

	put_stateid(v4_op(call, OP_SETATTR), NULL);
	if (op->verb == MODEL_CHMOD) {
		begun = put_attrs_begin(call, ATTR(MODE));
		put_u32(call, op->value);
	} else if (op->verb == MODEL_CHOWN) {
		begun = put_attrs_begin(call, ATTR(OWNER) | ATTR(OWNER_GROUP));
		put_string(call, text("%u", op->value).s);
		put_string(call, text("%u", op->value).s);
	} else {
		begun = put_attrs_begin(call, ATTR(SIZE));
		put_u64(call, op->offset);
	}
	put_attrs_end(call, begun);
	return v4_run(call, OP_SETATTR);
}

static uint32_t change_range(struct call *call, enum v4_op opcode, const struct model_op *op)
{
	put_stateid(v4_op(call, opcode), NULL);
	if (opcode == OP_COPY) {
		put_stateid(call, NULL);
		put_u64(call, 0);
	}
	put_u64(call, op->offset);
	put_u64(call, op->bytes.len);
	if (opcode == OP_COPY) {
		put_u32(call, true); /* consecutive, synchronous, and within this server */
		put_u32(call, true);
		put_u32(call, 0);
	}
	return v4_run(call, opcode);
}

static struct call *begin_with_both(struct session *session, const struct model_file *saved,
				    const struct model_file *current)
{
	return v4_put_fh(v4_op(v4_begin(session, &saved->fh), OP_SAVEFH), &current->fh);
}

static uint32_t on_one_file(struct call *call, const struct model_op *op, struct buffer *seen)
{
	switch (op->verb) {
	case MODEL_MKDIR:
		v4_put_mkdir(call, op->name);
		return v4_run(call, OP_CREATE);
	case MODEL_SYMLINK:
		put_u32(v4_op(call, OP_CREATE), FT_LNK);
		put_string(call, op->other_name);
		put_string(call, op->name);
		put_attrs_begin(call, 0);
		return v4_run(call, OP_CREATE);
	case MODEL_REMOVE:
		put_string(v4_op(call, OP_REMOVE), op->name);
		return v4_run(call, OP_REMOVE);
	case MODEL_LOOKUP:
		put_string(v4_op(call, OP_LOOKUP), op->name);
		return see_attr(call, seen);
	case MODEL_STAT:
		return see_attr(call, seen);
	case MODEL_WRITE:
		memcpy(v4_put_write(call, NULL, op->offset, op->bytes.len, WRITE_UNSTABLE),
		       op->bytes.data, op->bytes.len);
		return v4_run(call, OP_WRITE);
	case MODEL_READ:
		v4_put_read(call, NULL, op->offset, op->bytes.len);
		return see_bytes(call, OP_READ, seen);
	case MODEL_READLINK:
		return see_bytes(v4_op(call, OP_READLINK), OP_READLINK, seen);
	case MODEL_ALLOCATE:
		return change_range(call, OP_ALLOCATE, op);
	case MODEL_PUNCH:
		return change_range(call, OP_DEALLOCATE, op);
	default:
		return set_attr(call, op);
	}
}

uint32_t model_by_v4(struct session *session, const struct model_op *op, struct buffer *seen)
{
	struct call *call;

	/* NFSv4.0 cannot open by handle, and so writes without an open. */
	if (op->verb == MODEL_CREATE || (op->verb == MODEL_WRITE && session->minor > 0))
		return use_open(session, op);
	switch (op->verb) {
	case MODEL_LIST:
		return see_names(session, &op->file->fh, seen);
	case MODEL_RENAME:
		call = v4_op(begin_with_both(session, op->file, op->other), OP_RENAME);
		put_string(call, op->name);
		put_string(call, op->other_name);
		return v4_run(call, OP_RENAME);
	case MODEL_LINK:
		call = v4_op(begin_with_both(session, op->other, op->file), OP_LINK);
		put_string(call, op->name);
		return v4_run(call, OP_LINK);
	case MODEL_COPY:
		return change_range(begin_with_both(session, op->other, op->file), OP_COPY, op);
	default:
		return on_one_file(v4_begin(session, &op->file->fh), op, seen);
	}
}
