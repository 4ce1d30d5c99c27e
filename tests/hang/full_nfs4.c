/*
 * A hang at each system call of NFSv4's operations on names, attributes and data: see sweep.h.
 *
 * Run: cell full host asan
 */
#include "tests/hang/sweep.h"

enum {
	MAY_DO_ANYTHING = 0x1ff,
	DATA_CONTENT = 0,
	LARGE_SIZE = 64 * MiB,
};

#define MANY_ATTRS \
	(ATTR(CHANGE) | ATTR(SIZE) | ATTR(ACL) | ATTR(OWNER) | ATTR(MOUNTED_ON_FILEID) | SPACE_FREE)
#define SPACE_FREE (UINT64_C(1) << 43)

static struct call *begin(struct scene *scene, const struct fh *fh, enum v4_op op)
{
	return v4_op(v4_begin(&scene->session, fh), op);
}

/* Gives the status of the whole COMPOUND. */
static uint32_t run(struct call *call)
{
	return get_u32(call_run(call));
}

static uint32_t walk4(struct scene *scene)
{
	return v4_walk(&scene->session, NULL, text("%s/subdir/..", scene->path.s).s, NULL);
}

static uint32_t getattr4(struct scene *scene)
{
	struct call *call = begin(scene, &scene->file, OP_GETATTR);

	put_bitmap(call, MANY_ATTRS);
	put_u32(v4_op(call, OP_ACCESS), MAY_DO_ANYTHING);
	return run(call);
}

static uint32_t setattr4(struct scene *scene)
{
	struct call *call = begin(scene, &scene->file, OP_SETATTR);
	size_t begun;

	put_stateid(call, NULL);
	begun = put_attrs_begin(call, ATTR(SIZE) | ATTR(MODE));
	put_u64(call, 1);
	put_u32(call, 0600);
	put_attrs_end(call, begun);
	return run(call);
}

static uint32_t readdir4(struct scene *scene)
{
	struct call *call = v4_begin(&scene->session, &scene->dir);

	v4_put_readdir(call, 0, 8 * KiB, ATTR(CHANGE) | ATTR(FILEID));
	return run(call);
}

static uint32_t readlink4(struct scene *scene)
{
	return run(begin(scene, &scene->link, OP_READLINK));
}

static uint32_t secinfo4(struct scene *scene)
{
	struct call *call = begin(scene, &scene->dir, OP_SECINFO);

	put_string(call, "file");
	return run(call);
}

static uint32_t create4(struct scene *scene)
{
	struct call *call = v4_begin(&scene->session, &scene->dir);

	v4_put_mkdir(call, "new");
	return run(call);
}

static uint32_t remove4(struct scene *scene)
{
	struct call *call = begin(scene, &scene->dir, OP_REMOVE);

	put_string(call, "file");
	return run(call);
}

static uint32_t rename4(struct scene *scene)
{
	struct call *call = v4_put_fh(begin(scene, &scene->dir, OP_SAVEFH), &scene->subdir);

	put_string(v4_op(call, OP_RENAME), "file");
	put_string(call, "new");
	return run(call);
}

static uint32_t link4(struct scene *scene)
{
	struct call *call = v4_put_fh(begin(scene, &scene->file, OP_SAVEFH), &scene->dir);

	put_string(v4_op(call, OP_LINK), "new");
	return run(call);
}

static uint32_t xattrs4(struct scene *scene)
{
	struct call *call = begin(scene, &scene->file, OP_SETXATTR);

	put_u32(call, 0);
	put_string(call, "name");
	put_string(call, "value");
	put_string(v4_op(call, OP_GETXATTR), "name");
	put_u64(v4_op(call, OP_LISTXATTRS), 0);
	put_u32(call, KiB);
	put_string(v4_op(call, OP_REMOVEXATTR), "name");
	return run(call);
}

static void open_files(struct scene *scene)
{
	assert_ok(v4_open(&scene->session, &scene->file, NULL, &scene->opens[0]));
	scene->opens[1].create = true;
	assert_ok(v4_open(&scene->session, &scene->dir, "new", &scene->opens[1]));
}

static struct call *put_io(struct call *call, struct scene *scene, enum v4_op op, uint64_t offset)
{
	put_stateid(v4_op(call, op), &scene->opens[0].stateid);
	put_u64(call, offset);
	return call;
}

static uint32_t read4(struct scene *scene)
{
	struct call *call = v4_begin(&scene->session, &scene->file);

	put_u32(put_io(call, scene, OP_READ_PLUS, 0), KiB);
	put_u32(put_io(call, scene, OP_SEEK, 0), DATA_CONTENT);
	put_u32(put_io(call, scene, OP_READ, 0), FILE_SIZE);
	return run(call);
}

static uint32_t write4(struct scene *scene)
{
	struct call *call = v4_begin(&scene->session, &scene->file);

	*v4_put_write(call, &scene->opens[0].stateid, 0, 1, WRITE_FILE_SYNC) = 0;
	*v4_put_write(call, &scene->opens[0].stateid, 1, 1, WRITE_UNSTABLE) = 0;
	put_u64(v4_op(call, OP_COMMIT), 0);
	put_u32(call, 0);
	return run(call);
}

static uint32_t allocate4(struct scene *scene)
{
	struct call *call = v4_begin(&scene->session, &scene->file);

	put_u64(put_io(call, scene, OP_ALLOCATE, FILE_SIZE), FILE_SIZE);
	put_u64(put_io(call, scene, OP_DEALLOCATE, 0), FILE_SIZE);
	return run(call);
}

static uint32_t copy4(struct scene *scene)
{
	struct call *call = v4_put_fh(begin(scene, &scene->file, OP_SAVEFH), &scene->opens[1].fh);

	put_stateid(v4_op(call, OP_COPY), &scene->opens[0].stateid);
	put_stateid(call, &scene->opens[1].stateid);
	for (int i = 0; i < 3; i++)
		put_u64(call, 0); /* from the start to the start, and all of the file */
	put_u32(call, true);	  /* consecutive */
	put_u32(call, false);	  /* It need not be synchronous. */
	put_u32(call, 0);	  /* no other server */
	return run(call);
}

/* A large copy goes on in the background. */
static void open_a_large_file(struct scene *scene)
{
	must(truncate(text("%s/file", scene->path.s).s, LARGE_SIZE));
	open_files(scene);
}

static uint32_t copy_in_background4(struct scene *scene)
{
	uint32_t status = copy4(scene);

	for (int64_t deadline = clock_ms() + PATIENCE_MS;
	     !status && local_stat(text("%s/new", scene->path.s).s).st_size < LARGE_SIZE;
	     sleep_ms(10))
		status = clock_ms() > deadline;
	return status;
}

static const struct operation operations[] = {
	OPERATION(walk4),
	OPERATION(getattr4),
	OPERATION(setattr4),
	OPERATION(readdir4),
	OPERATION(readlink4),
	OPERATION(secinfo4),
	OPERATION(create4),
	OPERATION(remove4, .prepare = open_files),
	OPERATION(rename4),
	OPERATION(link4),
	OPERATION(xattrs4),
	OPERATION(read4, .prepare = open_files),
	OPERATION(write4, .prepare = open_files),
	OPERATION(allocate4, .prepare = open_files),
	OPERATION(copy4, .prepare = open_files),
	OPERATION(copy_in_background4, .prepare = open_a_large_file),
};

SWEEP_MAIN(operations)
