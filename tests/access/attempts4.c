/* Every operation of NFSv4 that names a file. */
#include "tests/access/access.h"

enum {
	OP_NVERIFY = 17,
	OP_VERIFY = 37,
	OP_IO_ADVISE = 63,
	OP_CLONE = 71,

	ATTR_TIME_MODIFY_SET = 54,
	ACE_READ_WRITE_EXECUTE = 0x27,
};

static struct call *begin(struct actor *actor, const struct fh *fh, enum v4_op op)
{
	return v4_op(v4_begin(actor->session, fh), op);
}

static const struct stateid *stateid_of(const struct v4_file *file)
{
	return file ? &file->stateid : NULL;
}

/* Runs the COMPOUND for its status alone. */
static uint32_t finish(struct call *call)
{
	return get_u32(call_run(call));
}

static uint32_t with_name(struct actor *actor, const struct fh *fh, enum v4_op op, const char *name)
{
	struct call *call = begin(actor, fh, op);

	put_string(call, name);
	return finish(call);
}

static uint32_t getattr(struct actor *actor)
{
	struct call *call = begin(actor, &scene.file, OP_GETATTR);

	put_bitmap(call, ATTR(SIZE) | ATTR(MODE) | ATTR(ACL));
	return finish(call);
}

static uint32_t compare_type(struct actor *actor, int op, enum file_type type)
{
	struct call *call = begin(actor, &scene.file, op);
	size_t begun = put_attrs_begin(call, ATTR(TYPE));

	put_u32(call, type);
	put_attrs_end(call, begun);
	return finish(call);
}

static uint32_t verify(struct actor *actor)
{
	return compare_type(actor, OP_VERIFY, FT_REG);
}

static uint32_t nverify(struct actor *actor)
{
	return compare_type(actor, OP_NVERIFY, FT_DIR);
}

static uint32_t read_link(struct actor *actor)
{
	return finish(begin(actor, &scene.link, OP_READLINK));
}

static uint32_t commit(struct actor *actor)
{
	struct call *call = begin(actor, &scene.file, OP_COMMIT);

	put_u64(call, 0);
	put_u32(call, 0);
	return finish(call);
}

static uint32_t access_to_read(struct actor *actor)
{
	struct call *call = begin(actor, &scene.file, OP_ACCESS);

	put_u32(call, MAY_READ);
	return v4_run(call, OP_ACCESS) ?: (uint32_t)get_u64(call) ? ST_OK : ST_ACCES;
}

static uint32_t lookup(struct actor *actor)
{
	return with_name(actor, &scene.dir, OP_LOOKUP, "file");
}

static uint32_t lookup_parent(struct actor *actor)
{
	return finish(begin(actor, &scene.dir, OP_LOOKUPP));
}

static uint32_t secinfo(struct actor *actor)
{
	return with_name(actor, &scene.dir, OP_SECINFO, "file");
}

static uint32_t secinfo_no_name(struct actor *actor)
{
	struct call *call = begin(actor, &scene.file, OP_SECINFO_NO_NAME);

	put_u32(call, 0);
	return finish(call);
}

static uint32_t list(struct actor *actor)
{
	struct call *call = v4_begin(actor->session, &scene.dir);

	v4_put_readdir(call, 0, 4096, ATTR(SIZE));
	return finish(call);
}

/* The operations whose arguments start with a stateid and an offset. */
static struct call *begin_io(struct actor *actor, int op, uint64_t offset)
{
	struct call *call = begin(actor, &scene.file, op);

	put_stateid(call, stateid_of(actor->file));
	put_u64(call, offset);
	return call;
}

static uint32_t with_word(struct actor *actor, enum v4_op op, uint32_t word)
{
	struct call *call = begin_io(actor, op, 0);

	put_u32(call, word);
	return finish(call);
}

static uint32_t read_file(struct actor *actor)
{
	return with_word(actor, OP_READ, 100);
}

static uint32_t read_plus(struct actor *actor)
{
	return with_word(actor, OP_READ_PLUS, 100);
}

static uint32_t seek(struct actor *actor)
{
	return with_word(actor, OP_SEEK, 0);
}

static uint32_t advise(struct actor *actor)
{
	struct call *call = begin_io(actor, OP_IO_ADVISE, 0);

	put_u64(call, 1);
	put_bitmap(call, 0);
	return finish(call);
}

static uint32_t write_file(struct actor *actor)
{
	struct call *call = v4_begin(actor->session, &scene.file);

	*v4_put_write(call, stateid_of(actor->file), 0, 1, WRITE_UNSTABLE) = 'x';
	return finish(call);
}

static uint32_t change_space(struct actor *actor, enum v4_op op)
{
	struct call *call = begin_io(actor, op, 0);

	put_u64(call, 100);
	return finish(call);
}

static uint32_t allocate(struct actor *actor)
{
	return change_space(actor, OP_ALLOCATE);
}

static uint32_t deallocate(struct actor *actor)
{
	return change_space(actor, OP_DEALLOCATE);
}

static struct call *begin_pair(struct actor *actor, const struct fh *saved,
			       const struct fh *current, int op)
{
	return v4_op(v4_put_fh(begin(actor, saved, OP_SAVEFH), current), op);
}

static struct call *begin_copy(struct actor *actor, int op)
{
	struct call *call = begin_pair(actor, &scene.source, &scene.file, op);

	put_stateid(call, stateid_of(actor->source));
	put_stateid(call, stateid_of(actor->file));
	for (int i = 0; i < 3; i++)
		put_u64(call, 0); /* from start to start, and all of it */
	return call;
}

static uint32_t copy(struct actor *actor)
{
	struct call *call = begin_copy(actor, OP_COPY);

	put_u32(call, true); /* consecutive */
	put_u32(call, true); /* synchronous */
	put_u32(call, 0);
	return finish(call);
}

static uint32_t clone_file(struct actor *actor)
{
	return finish(begin_copy(actor, OP_CLONE));
}

/* Sets one attribute to some words and then, unless it is NULL, a string. */
static uint32_t set(struct actor *actor, uint64_t attr, const uint32_t *words, size_t count,
		    const char *string)
{
	struct call *call = begin(actor, &scene.file, OP_SETATTR);
	size_t begun;

	put_stateid(call, stateid_of(actor->file));
	begun = put_attrs_begin(call, attr);
	for (size_t i = 0; i < count; i++)
		put_u32(call, words[i]);
	if (string)
		put_string(call, string);
	put_attrs_end(call, begun);
	return finish(call);
}

static uint32_t set_size(struct actor *actor)
{
	return set(actor, ATTR(SIZE), (uint32_t[]){ 0, 0 }, 2, NULL);
}

static uint32_t touch(struct actor *actor)
{
	return set(actor, ATTR(TIME_MODIFY_SET), (uint32_t[]){ 0 }, 1, NULL);
}

static uint32_t set_time(struct actor *actor)
{
	return set(actor, ATTR(TIME_MODIFY_SET), (uint32_t[]){ 1, 0, 1, 0 }, 4, NULL);
}

static uint32_t set_mode(struct actor *actor)
{
	return set(actor, ATTR(MODE), (uint32_t[]){ 0777 }, 1, NULL);
}

static uint32_t set_acl(struct actor *actor)
{
	return set(actor, ATTR(ACL), (uint32_t[]){ 1, 0, 0, ACE_READ_WRITE_EXECUTE }, 4,
		   "EVERYONE@");
}

static uint32_t set_owner(struct actor *actor)
{
	return set(actor, ATTR(OWNER), NULL, 0, text("%d", STRANGER).s);
}

static uint32_t make_subdir(struct actor *actor)
{
	struct call *call = v4_begin(actor->session, &scene.dir);

	v4_put_mkdir(call, "new");
	return finish(call);
}

static uint32_t remove_file(struct actor *actor)
{
	return with_name(actor, &scene.dir, OP_REMOVE, "spare");
}

static uint32_t remove_dir(struct actor *actor)
{
	return with_name(actor, &scene.dir, OP_REMOVE, "sub");
}

static uint32_t rename_file(struct actor *actor)
{
	struct call *call = begin_pair(actor, &scene.dir, &scene.dir, OP_RENAME);

	put_string(call, "spare");
	put_string(call, "new");
	return finish(call);
}

static uint32_t link_file(struct actor *actor)
{
	struct call *call = begin_pair(actor, &scene.file, &scene.dir, OP_LINK);
	uint32_t status;

	put_string(call, "new");
	status = finish(call);
	return status == ST_PERM ? ST_ACCES : status; /* under fs.protected_hardlinks */
}

static uint32_t get_xattr(struct actor *actor)
{
	return with_name(actor, &scene.file, OP_GETXATTR, XATTR_KEY);
}

static uint32_t list_xattrs(struct actor *actor)
{
	struct call *call = begin(actor, &scene.file, OP_LISTXATTRS);

	put_u64(call, 0);
	put_u32(call, 1024);
	return finish(call);
}

static uint32_t set_xattr(struct actor *actor)
{
	struct call *call = begin(actor, &scene.file, OP_SETXATTR);

	put_u32(call, 0);
	put_string(call, XATTR_KEY);
	put_string(call, "new");
	return finish(call);
}

static uint32_t remove_xattr(struct actor *actor)
{
	return with_name(actor, &scene.file, (enum v4_op)OP_REMOVEXATTR, XATTR_KEY);
}

static uint32_t open_and_close(struct actor *actor, const char *name, struct v4_file file)
{
	return v4_open(actor->session, name ? &scene.dir : &scene.file, name, &file)
		       ?: v4_close(&file);
}

static uint32_t open_to_read(struct actor *actor)
{
	return open_and_close(actor, "file", (struct v4_file){ .access = SHARE_READ });
}

static uint32_t open_to_write(struct actor *actor)
{
	return open_and_close(actor, "file", (struct v4_file){ .access = SHARE_WRITE });
}

static uint32_t open_handle_to_read(struct actor *actor)
{
	return open_and_close(actor, NULL, (struct v4_file){ .access = SHARE_READ });
}

static uint32_t open_handle_to_write(struct actor *actor)
{
	return open_and_close(actor, NULL, (struct v4_file){ .access = SHARE_WRITE });
}

static uint32_t create(struct actor *actor)
{
	return open_and_close(actor, "new", (struct v4_file){ .create = true });
}

static uint32_t test_lock(struct actor *actor)
{
	struct v4_file file = { .session = actor->session, .fh = scene.file };

	return v4_test_lock(&file, LOCK_EXCLUSIVE, (struct v4_range){ 0, 1 }, NULL);
}

/* Through the actor's open, or else one that is made for it. */
static uint32_t lock(struct actor *actor, enum v4_lock_type type)
{
	struct v4_file own = { .access = type == LOCK_SHARED ? SHARE_READ : SHARE_WRITE };
	struct v4_file *file = actor->file ?: &own, before;
	struct v4_range range = { 0, 1 };
	uint32_t status = actor->file ? ST_OK : v4_open(actor->session, &scene.dir, "file", file);

	if (status)
		return status;
	before = *file;
	status = v4_lock(file, type, range, NULL);
	/* A failure before the LOCK has not used its seqids. */
	if (status && getattr(actor) != ST_OK)
		*file = before;
	if (status == ST_OK)
		assert_ok(v4_unlock(file, range));
	if (!actor->file)
		assert_ok(v4_close(file));
	return status;
}

static uint32_t lock_shared(struct actor *actor)
{
	return lock(actor, LOCK_SHARED);
}

static uint32_t lock_exclusive(struct actor *actor)
{
	return lock(actor, LOCK_EXCLUSIVE);
}

const struct attempt attempts4[] = {
	ATTEMPT(getattr, MAY_SEE),
	ATTEMPT(verify, MAY_SEE),
	ATTEMPT(nverify, MAY_SEE),
	ATTEMPT(read_link, MAY_SEE),
	ATTEMPT(commit, MAY_SEE),
	ATTEMPT(secinfo_no_name, MAY_SEE, .since = 1),
	ATTEMPT(list_xattrs, MAY_SEE, .since = 2),

	ATTEMPT(access_to_read, MAY_READ_IT),
	ATTEMPT(lookup, MAY_READ_IT),
	ATTEMPT(lookup_parent, MAY_READ_IT),
	ATTEMPT(secinfo, MAY_READ_IT),
	ATTEMPT(list, MAY_READ_IT),
	ATTEMPT(open_to_read, MAY_READ_IT),
	ATTEMPT(open_handle_to_read, MAY_READ_IT, .since = 1),
	ATTEMPT(test_lock, MAY_READ_IT),
	ATTEMPT(get_xattr, MAY_READ_IT, .since = 2),
	ATTEMPT(read_file, MAY_READ_IT, .by_open = true),
	ATTEMPT(lock_shared, MAY_READ_IT, .by_open = true),
	ATTEMPT(read_plus, MAY_READ_IT, .by_open = true, .since = 2),
	ATTEMPT(seek, MAY_READ_IT, .by_open = true, .since = 2),
	ATTEMPT(advise, MAY_READ_IT, .by_open = true, .since = 2),

	ATTEMPT(open_to_write, MAY_WRITE_IT, .effect = CLAIMS),
	ATTEMPT(open_handle_to_write, MAY_WRITE_IT, .effect = CLAIMS, .since = 1),
	ATTEMPT(lock_exclusive, MAY_WRITE_IT, .effect = CLAIMS, .by_open = true),
	CHANGE(write_file, MAY_WRITE_IT, .by_open = true),
	CHANGE(set_size, MAY_WRITE_IT, .by_open = true),
	CHANGE(allocate, MAY_WRITE_IT, .by_open = true, .since = 2),
	CHANGE(deallocate, MAY_WRITE_IT, .by_open = true, .since = 2),
	CHANGE(copy, MAY_WRITE_IT, .by_open = true, .since = 2),
	CHANGE(clone_file, MAY_WRITE_IT, .by_open = true, .since = 2, .optional = true),
	CHANGE(touch, MAY_WRITE_IT),
	CHANGE(create, MAY_WRITE_IT),
	CHANGE(make_subdir, MAY_WRITE_IT),
	CHANGE(remove_file, MAY_WRITE_IT),
	CHANGE(remove_dir, MAY_WRITE_IT),
	CHANGE(rename_file, MAY_WRITE_IT),
	CHANGE(link_file, MAY_WRITE_IT),
	CHANGE(set_xattr, MAY_WRITE_IT, .since = 2),
	CHANGE(remove_xattr, MAY_WRITE_IT, .since = 2),

	CHANGE(set_time, OWNS_IT),
	CHANGE(set_mode, OWNS_IT),
	CHANGE(set_acl, OWNS_IT),
	CHANGE(set_owner, IS_ROOT),
	{ 0 },
};
