/*
 * A hang at each system call of each procedure of NFSv3, MOUNT, NFS_ACL and RQUOTA: see sweep.h.
 *
 * Run: cell full host asan
 */
#include "tests/hang/sweep.h"

enum {
	PROGRAM_RQUOTA = 100011,
	PROGRAM_ACL = 100227,
	GETQUOTA = 1,
	NO_QUOTA = 2,
	GETACL = 1,
	SETACL = 2,
	ACCESS_ACL = 0x1,
	ALL_ACLS = 0xf,
};

static uint32_t getattr3(struct scene *scene)
{
	return v3_getattr(scene->client, &scene->file, NULL);
}

static uint32_t setattr3(struct scene *scene)
{
	struct v3_sattr attr = { SET_MODE | SET_UID | SET_SIZE | SET_MTIME_NOW, .mode = 0600,
				 .uid = ALICE };

	return v3_setattr(scene->client, &scene->file, &attr, NULL, NULL);
}

static uint32_t lookup3(struct scene *scene)
{
	struct v3_object found;

	return v3_lookup(scene->client, &scene->dir, "file", &found)
		       ?: v3_lookup(scene->client, &scene->subdir, "..", &found);
}

static uint32_t access3(struct scene *scene)
{
	uint32_t granted;

	return v3_access(scene->client, &scene->file, MAY_ANYTHING, &granted);
}

static uint32_t readlink3(struct scene *scene)
{
	struct slice target;

	return v3_readlink(scene->client, &scene->link, &target);
}

/* A large READ is spliced. */
static uint32_t read3(struct scene *scene)
{
	struct v3_data data;

	return v3_read(scene->client, &scene->file, 0, 100, &data)
		       ?: v3_read(scene->client, &scene->file, 0, FILE_SIZE, &data);
}

static uint32_t write_and_commit3(struct scene *scene)
{
	return v3_write(scene->client, &scene->file, 0, TEXT, WRITE_UNSTABLE, NULL)
		       ?: v3_commit(scene->client, &scene->file, NULL);
}

static uint32_t write_stably3(struct scene *scene)
{
	return v3_write(scene->client, &scene->file, 0, TEXT, WRITE_FILE_SYNC, NULL);
}

static uint32_t create3(struct scene *scene)
{
	return v3_create(scene->client, &scene->dir, "new", CREATE_UNCHECKED, V3_MODE(0644), NULL);
}

static uint32_t create_exclusively3(struct scene *scene)
{
	return v3_create_exclusive(scene->client, &scene->dir, "new", 1, NULL);
}

static uint32_t mkdir3(struct scene *scene)
{
	return v3_mkdir(scene->client, &scene->dir, "new", V3_MODE(0755), NULL);
}

static uint32_t symlink3(struct scene *scene)
{
	return v3_symlink(scene->client, &scene->dir, "new", "file", NULL);
}

static uint32_t mknod3(struct scene *scene)
{
	return v3_mknod(scene->client, &scene->dir, "new", FT_FIFO, 0, NULL);
}

static void dirty_the_file(struct scene *scene)
{
	assert_ok(v3_write(scene->client, &scene->file, 0, TEXT, WRITE_UNSTABLE, NULL));
}

static uint32_t remove3(struct scene *scene)
{
	return v3_remove(scene->client, &scene->dir, "file", NULL);
}

static uint32_t rmdir3(struct scene *scene)
{
	return v3_rmdir(scene->client, &scene->dir, "subdir", NULL);
}

static uint32_t rename3(struct scene *scene)
{
	return v3_rename(scene->client, &scene->dir, "link", &scene->dir, "file", NULL);
}

static uint32_t link3(struct scene *scene)
{
	return v3_link(scene->client, &scene->file, &scene->subdir, "new", NULL);
}

static uint32_t list(struct scene *scene, bool plus)
{
	struct v3_listing listing = { 0 };
	struct call *call =
		v3_put_readdir(call_scratch(scene->client), &scene->dir, plus, &listing, 8 * KiB);

	call_send(call);
	return v3_get_readdir(call, &listing);
}

static uint32_t readdir3(struct scene *scene)
{
	return list(scene, false) ?: list(scene, true);
}

static uint32_t describe_file_system3(struct scene *scene)
{
	struct v3_pathconf limits;
	struct v3_fsstat usage;
	struct v3_fsinfo info;

	return v3_fsstat(scene->client, &scene->dir, &usage)
		       ?: v3_fsinfo(scene->client, &scene->dir, &info)
		       ?: v3_pathconf(scene->client, &scene->dir, &limits);
}

static uint32_t mount_a_subdirectory(struct scene *scene)
{
	struct fh fh;

	return mnt_mount(scene->client, text("%s/subdir", scene->path.s).s, &fh, NULL);
}

static struct call *start_acl(struct scene *scene, uint32_t procedure, uint32_t mask)
{
	struct call *call = call_start(call_scratch(scene->client), PROGRAM_ACL, 3, procedure);

	put_fh(call, &scene->subdir);
	put_u32(call, mask);
	return call;
}

static uint32_t getacl(struct scene *scene)
{
	return get_u32(call_run(start_acl(scene, GETACL, ALL_ACLS)));
}

static uint32_t setacl(struct scene *scene)
{
	/* Two counts, and then the type, id and permissions of each entry; and no default ACL. */
	static const uint32_t words[] = {
		5, 5, 0x01, 0, 7, 0x02, ALICE, 7, 0x04, 0, 5, 0x10, 0, 7, 0x20, 0, 0, 0, 0,
	};
	struct call *call = start_acl(scene, SETACL, ACCESS_ACL);

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		put_u32(call, words[i]);
	return get_u32(call_run(call));
}

static uint32_t getquota(struct scene *scene)
{
	struct call *call = call_start(call_scratch(scene->client), PROGRAM_RQUOTA, 1, GETQUOTA);

	put_string(call, scene->path.s);
	put_u32(call, 0);
	return get_u32(call_run(call)) != NO_QUOTA;
}

static const struct operation operations[] = {
	OPERATION(getattr3),
	OPERATION(setattr3),
	OPERATION(lookup3),
	OPERATION(access3),
	OPERATION(readlink3),
	OPERATION(read3),
	OPERATION(write_and_commit3),
	OPERATION(write_stably3),
	OPERATION(create3),
	OPERATION(create_exclusively3),
	OPERATION(mkdir3),
	OPERATION(symlink3),
	OPERATION(mknod3),
	OPERATION(remove3, .prepare = dirty_the_file),
	OPERATION(rmdir3),
	OPERATION(rename3, .prepare = dirty_the_file),
	OPERATION(link3),
	OPERATION(readdir3),
	OPERATION(describe_file_system3),
	OPERATION(mount_a_subdirectory),
	OPERATION(getacl),
	OPERATION(setacl),
	OPERATION(getquota),
};

SWEEP_MAIN(operations)
