/* Every procedure of NFSv3, NFS_ACL and NLM that names a file. */
#include <sys/acl.h>

#include "tests/access/access.h"

enum {
	PROGRAM_ACL = 100227,
	GETACL = 1,
	SETACL = 2,
	ACCESS_ACL = 0x1,
};

static uint32_t getattr(struct actor *actor)
{
	return v3_getattr(actor->client, &scene.file, NULL);
}

static uint32_t set(struct actor *actor, struct v3_sattr attr)
{
	return v3_setattr(actor->client, &scene.file, &attr, NULL, NULL);
}

static uint32_t set_size(struct actor *actor)
{
	return set(actor, (struct v3_sattr){ .set = SET_SIZE });
}

static uint32_t touch(struct actor *actor)
{
	return set(actor, (struct v3_sattr){ .set = SET_ATIME_NOW | SET_MTIME_NOW });
}

static uint32_t set_time(struct actor *actor)
{
	return set(actor, (struct v3_sattr){ .set = SET_MTIME, .mtime = { 1, 0 } });
}

static uint32_t set_mode(struct actor *actor)
{
	return set(actor, *V3_MODE(0777));
}

static uint32_t set_owner(struct actor *actor)
{
	return set(actor, (struct v3_sattr){ .set = SET_UID, .uid = STRANGER });
}

static uint32_t lookup(struct actor *actor)
{
	return v3_lookup(actor->client, &scene.dir, "file", NULL);
}

static uint32_t access_to_read(struct actor *actor)
{
	uint32_t granted, status = v3_access(actor->client, &scene.file, MAY_READ, &granted);

	return status ?: granted ? ST_OK : ST_ACCES;
}

static uint32_t read_link(struct actor *actor)
{
	return v3_readlink(actor->client, &scene.link, NULL);
}

static uint32_t read_file(struct actor *actor)
{
	return v3_read(actor->client, &scene.file, 0, 100, NULL);
}

static uint32_t write_file(struct actor *actor)
{
	return v3_write(actor->client, &scene.file, 0, bytes_of("x"), WRITE_UNSTABLE, NULL);
}

static uint32_t create(struct actor *actor)
{
	return v3_create(actor->client, &scene.dir, "new", CREATE_GUARDED, V3_MODE(0644), NULL);
}

static uint32_t create_exclusive(struct actor *actor)
{
	return v3_create_exclusive(actor->client, &scene.dir, "new", 1, NULL);
}

static uint32_t create_over(struct actor *actor)
{
	return v3_create(actor->client, &scene.dir, "file", CREATE_UNCHECKED,
			 &(struct v3_sattr){ .set = SET_SIZE }, NULL);
}

static uint32_t make_subdir(struct actor *actor)
{
	return v3_mkdir(actor->client, &scene.dir, "new", V3_MODE(0755), NULL);
}

static uint32_t make_symlink(struct actor *actor)
{
	return v3_symlink(actor->client, &scene.dir, "new", "file", NULL);
}

static uint32_t make_fifo(struct actor *actor)
{
	return v3_mknod(actor->client, &scene.dir, "new", FT_FIFO, 0, NULL);
}

static uint32_t remove_file(struct actor *actor)
{
	return v3_remove(actor->client, &scene.dir, "spare", NULL);
}

static uint32_t remove_dir(struct actor *actor)
{
	return v3_rmdir(actor->client, &scene.dir, "sub", NULL);
}

static uint32_t rename_file(struct actor *actor)
{
	return v3_rename(actor->client, &scene.dir, "spare", &scene.dir, "new", NULL);
}

static uint32_t link_file(struct actor *actor)
{
	uint32_t status = v3_link(actor->client, &scene.file, &scene.dir, "new", NULL);

	return status == ST_PERM ? ST_ACCES : status; /* under fs.protected_hardlinks */
}

static uint32_t list(struct actor *actor, bool plus)
{
	struct call *call = call_scratch(actor->client);
	struct v3_listing listing = { 0 };

	call_send(v3_put_readdir(call, &scene.dir, plus, &listing, 4096));
	return v3_get_readdir(call, &listing);
}

static uint32_t list_names(struct actor *actor)
{
	return list(actor, false);
}

static uint32_t list_plus(struct actor *actor)
{
	return list(actor, true);
}

static uint32_t fsstat(struct actor *actor)
{
	return v3_fsstat(actor->client, &scene.dir, &(struct v3_fsstat){ 0 });
}

static uint32_t fsinfo(struct actor *actor)
{
	return v3_fsinfo(actor->client, &scene.dir, &(struct v3_fsinfo){ 0 });
}

static uint32_t path_limits(struct actor *actor)
{
	return v3_pathconf(actor->client, &scene.dir, &(struct v3_pathconf){ 0 });
}

static uint32_t commit(struct actor *actor)
{
	return v3_commit(actor->client, &scene.file, NULL);
}

static struct call *start_acl(struct actor *actor, uint32_t procedure)
{
	struct call *call = call_start(call_scratch(actor->client), PROGRAM_ACL, 3, procedure);

	put_fh(call, &scene.file);
	put_u32(call, ACCESS_ACL);
	return call;
}

static uint32_t get_acl(struct actor *actor)
{
	return get_u32(call_run(start_acl(actor, GETACL)));
}

static uint32_t set_acl(struct actor *actor)
{
	static const uint32_t tags[] = { ACL_USER_OBJ, ACL_GROUP_OBJ, ACL_MASK, ACL_OTHER };
	struct call *call = start_acl(actor, SETACL);

	put_u32(call, ARRAY_SIZE(tags));
	put_u32(call, ARRAY_SIZE(tags));
	for (size_t i = 0; i < ARRAY_SIZE(tags); i++) {
		put_u32(call, tags[i]);
		put_u32(call, 0);
		put_u32(call, ACL_READ | ACL_WRITE | ACL_EXECUTE);
	}
	put_u64(call, 0); /* no default entries */
	return get_u32(call_run(call));
}

/* What is granted is given back at once, with @undo. */
static uint32_t nlm(struct actor *actor, uint32_t procedure, uint32_t undo, bool exclusive)
{
	struct lockd_lock lock = { actor->client, &scene.file, .svid = 1, .state = 3, .len = 1 };
	uint32_t status;

	lock.shared = !exclusive;
	lock.access = exclusive ? SHARE_WRITE : SHARE_READ;
	status = lockd_run(procedure, lock);
	if (status == LCK_GRANTED && undo)
		assert_int_equal(lockd_run(undo, lock), LCK_GRANTED);
	return status == LCK_FAILED ? ST_ACCES : status == LCK_ROFS ? ST_ROFS : status;
}

static uint32_t test_lock(struct actor *actor)
{
	return nlm(actor, LOCKD_TEST, 0, true);
}

static uint32_t lock_shared(struct actor *actor)
{
	return nlm(actor, LOCKD_LOCK, LOCKD_UNLOCK, false);
}

static uint32_t lock_exclusive(struct actor *actor)
{
	return nlm(actor, LOCKD_LOCK, LOCKD_UNLOCK, true);
}

static uint32_t lock_unmonitored(struct actor *actor)
{
	return nlm(actor, LOCKD_NM_LOCK, LOCKD_UNLOCK, true);
}

static uint32_t unlock(struct actor *actor)
{
	return nlm(actor, LOCKD_UNLOCK, 0, false);
}

static uint32_t share_to_read(struct actor *actor)
{
	return nlm(actor, LOCKD_SHARE, LOCKD_UNSHARE, false);
}

static uint32_t share_to_write(struct actor *actor)
{
	return nlm(actor, LOCKD_SHARE, LOCKD_UNSHARE, true);
}

const struct attempt attempts3[] = {
	ATTEMPT(getattr, MAY_SEE),
	ATTEMPT(read_link, MAY_SEE),
	ATTEMPT(fsstat, MAY_SEE),
	ATTEMPT(fsinfo, MAY_SEE),
	ATTEMPT(path_limits, MAY_SEE),
	ATTEMPT(commit, MAY_SEE),
	ATTEMPT(get_acl, MAY_SEE),
	ATTEMPT(unlock, MAY_SEE),

	ATTEMPT(access_to_read, MAY_READ_IT),
	ATTEMPT(lookup, MAY_READ_IT),
	ATTEMPT(read_file, MAY_READ_IT),
	ATTEMPT(list_names, MAY_READ_IT),
	ATTEMPT(list_plus, MAY_READ_IT),
	ATTEMPT(test_lock, MAY_READ_IT),
	ATTEMPT(lock_shared, MAY_READ_IT),
	ATTEMPT(share_to_read, MAY_READ_IT),
	ATTEMPT(lock_exclusive, MAY_READ_IT, .effect = CLAIMS),
	ATTEMPT(lock_unmonitored, MAY_READ_IT, .effect = CLAIMS),
	ATTEMPT(share_to_write, MAY_READ_IT, .effect = CLAIMS),

	CHANGE(write_file, MAY_WRITE_IT),
	CHANGE(set_size, MAY_WRITE_IT),
	CHANGE(touch, MAY_WRITE_IT),
	CHANGE(create, MAY_WRITE_IT),
	CHANGE(create_exclusive, MAY_WRITE_IT),
	CHANGE(create_over, MAY_WRITE_IT),
	CHANGE(make_subdir, MAY_WRITE_IT),
	CHANGE(make_symlink, MAY_WRITE_IT),
	CHANGE(make_fifo, MAY_WRITE_IT),
	CHANGE(remove_file, MAY_WRITE_IT),
	CHANGE(remove_dir, MAY_WRITE_IT),
	CHANGE(rename_file, MAY_WRITE_IT),
	CHANGE(link_file, MAY_WRITE_IT),

	CHANGE(set_time, OWNS_IT),
	CHANGE(set_mode, OWNS_IT),
	CHANGE(set_acl, OWNS_IT),
	CHANGE(set_owner, IS_ROOT),
	{ 0 },
};
