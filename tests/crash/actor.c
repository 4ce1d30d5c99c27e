#include "tests/crash/actor.h"

enum {
	ATTR_TIME_MODIFY_SET = 54,
	SET_TO_CLIENT_TIME = 1,
};

/* Asks for the reply to be kept, as a client does for a change. */
static struct call *begin(const struct actor *actor, const struct fh *fh)
{
	struct call *call = call_scratch(actor->client);

	return v4_put_fh(v4_sequence(call, actor->session, actor->session->slot, true), fh);
}

static struct call *begin_pair(const struct actor *actor, const struct fh *saved,
			       const struct fh *current)
{
	return v4_put_fh(v4_op(begin(actor, saved), OP_SAVEFH), current);
}

static void put_sattr(struct call *call, const struct v3_sattr *attr)
{
	size_t begun =
		put_attrs_begin(call, (attr->set & SET_SIZE ? ATTR(SIZE) : 0) |
					      (attr->set & SET_MODE ? ATTR(MODE) : 0) |
					      (attr->set & SET_UID ? ATTR(OWNER) : 0) |
					      (attr->set & SET_MTIME ? ATTR(TIME_MODIFY_SET) : 0));

	if (attr->set & SET_SIZE)
		put_u64(call, attr->size);
	if (attr->set & SET_MODE)
		put_u32(call, attr->mode);
	if (attr->set & SET_UID)
		put_string(call, text("%u", attr->uid).s);
	if (attr->set & SET_MTIME) {
		put_u32(call, SET_TO_CLIENT_TIME);
		put_u64(call, attr->mtime.tv_sec);
		put_u32(call, attr->mtime.tv_nsec);
	}
	put_attrs_end(call, begun);
}

static uint32_t create3(struct client *client, const struct fh *dir, const char *name,
			enum file_type type, const char *target, struct v3_object *made)
{
	if (type == FT_REG)
		return v3_create(client, dir, name, CREATE_GUARDED, V3_MODE(ACT_MODE(type)), made);
	if (type == FT_DIR)
		return v3_mkdir(client, dir, name, V3_MODE(ACT_MODE(type)), made);
	if (type == FT_LNK)
		return v3_symlink(client, dir, name, target, made);
	return v3_mknod(client, dir, name, type, 0, made);
}

static uint32_t create4(const struct actor *actor, const struct fh *dir, const char *name,
			enum file_type type, const char *target, struct fh *made)
{
	struct call *call = v4_op(begin(actor, dir), OP_CREATE);
	uint32_t status;

	put_u32(call, type);
	if (type == FT_LNK)
		put_string(call, target);
	put_string(call, name);
	put_sattr(call, V3_MODE(ACT_MODE(type)));
	status = v4_run(v4_op(call, OP_GETFH), OP_CREATE);
	if (status != ST_OK)
		return status;
	get_change_info(call);
	get_bitmap(call);
	expect(v4_next(call, OP_GETFH) == ST_OK, "GETFH failed");
	get_fh(call, made);
	return ST_OK;
}

uint32_t act_create(const struct actor *actor, const struct fh *dir, const char *name,
		    enum file_type type, const char *target, struct fh *made)
{
	struct v4_file file = { .create = true };
	struct v3_object object;
	uint32_t status;

	if (!actor->session) {
		status = create3(actor->client, dir, name, type, target, &object);
		*made = object.fh;
		return status;
	}
	if (type != FT_REG)
		return create4(actor, dir, name, type, target, made);
	status = v4_open(actor->session, dir, name, &file);
	*made = file.fh;
	return status ?: v4_close(&file);
}

uint32_t act_remove(const struct actor *actor, const struct fh *dir, const char *name,
		    enum file_type type)
{
	struct call *call;

	if (!actor->session)
		return (type == FT_DIR ? v3_rmdir : v3_remove)(actor->client, dir, name, NULL);
	call = v4_op(begin(actor, dir), OP_REMOVE);
	put_string(call, name);
	return v4_run(call, OP_REMOVE);
}

uint32_t act_rename(const struct actor *actor, const struct fh *from_dir, const char *from,
		    const struct fh *to_dir, const char *to)
{
	struct call *call;

	if (!actor->session)
		return v3_rename(actor->client, from_dir, from, to_dir, to, NULL);
	call = v4_op(begin_pair(actor, from_dir, to_dir), OP_RENAME);
	put_string(call, from);
	put_string(call, to);
	return v4_run(call, OP_RENAME);
}

uint32_t act_link(const struct actor *actor, const struct fh *fh, const struct fh *dir,
		  const char *name)
{
	struct call *call;

	if (!actor->session)
		return v3_link(actor->client, fh, dir, name, NULL);
	call = v4_op(begin_pair(actor, fh, dir), OP_LINK);
	put_string(call, name);
	return v4_run(call, OP_LINK);
}

uint32_t act_setattr(const struct actor *actor, const struct fh *fh, const struct v3_sattr *attr)
{
	struct call *call;

	if (!actor->session)
		return v3_setattr(actor->client, fh, attr, NULL, NULL);
	call = v4_op(begin(actor, fh), OP_SETATTR);
	put_stateid(call, NULL);
	put_sattr(call, attr);
	return v4_run(call, OP_SETATTR);
}

uint32_t act_write(const struct actor *actor, const struct fh *fh, uint64_t offset,
		   struct slice bytes, enum stability stability, struct v3_written *written)
{
	struct call *call;
	uint32_t status;

	if (!actor->session)
		return v3_write(actor->client, fh, offset, bytes, stability, written);
	call = begin(actor, fh);
	memcpy(v4_put_write(call, NULL, offset, bytes.len, stability), bytes.data, bytes.len);
	status = v4_run(call, OP_WRITE);
	if (status != ST_OK)
		return status;
	written->count = get_u32(call);
	written->committed = get_u32(call);
	written->verifier = get_u64(call);
	return ST_OK;
}

uint32_t act_commit(const struct actor *actor, const struct fh *fh, struct v3_written *written)
{
	struct call *call;
	uint32_t status;

	if (!actor->session)
		return v3_commit(actor->client, fh, written);
	call = v4_op(begin(actor, fh), OP_COMMIT);
	put_u64(call, 0);
	put_u32(call, 0);
	status = v4_run(call, OP_COMMIT);
	if (status == ST_OK)
		written->verifier = get_u64(call);
	return status;
}

uint32_t act_read(const struct actor *actor, const struct fh *fh, uint64_t offset, uint32_t count)
{
	struct call *call;

	if (!actor->session)
		return v3_read(actor->client, fh, offset, count, NULL);
	call = v4_begin(actor->session, fh);
	v4_put_read(call, NULL, offset, count);
	return v4_run(call, OP_READ);
}

uint32_t act_allocate(const struct actor *actor, enum v4_op op, const struct fh *fh,
		      struct v4_range range)
{
	struct call *call = v4_op(begin(actor, fh), op);

	put_stateid(call, NULL);
	put_u64(call, range.offset);
	put_u64(call, range.length);
	return v4_run(call, op);
}

uint32_t act_copy(const struct actor *actor, const struct fh *from, const struct fh *to,
		  struct v4_range range, struct v3_written *written)
{
	struct call *call = v4_op(begin_pair(actor, from, to), OP_COPY);
	uint32_t status;

	put_stateid(call, NULL);
	put_stateid(call, NULL);
	put_u64(call, range.offset);
	put_u64(call, range.offset);
	put_u64(call, range.length);
	put_u32(call, true); /* consecutive */
	put_u32(call, true); /* synchronous */
	put_u32(call, 0);    /* from this server */
	status = v4_run(call, OP_COPY);
	if (status != ST_OK)
		return status;
	expect(get_u32(call) == 0, "a synchronous copy has a stateid");
	written->count = get_u64(call);
	written->committed = get_u32(call);
	written->verifier = get_u64(call);
	return ST_OK;
}

uint32_t act_set_xattr(const struct actor *actor, const struct fh *fh, const char *name,
		       struct slice value)
{
	struct call *call = v4_op(begin(actor, fh), OP_SETXATTR);

	put_u32(call, 0); /* whether or not it exists */
	put_string(call, name);
	put_opaque(call, value.data, value.len);
	return v4_run(call, OP_SETXATTR);
}
