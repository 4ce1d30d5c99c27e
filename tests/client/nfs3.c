#include "tests/client/nfs3.h"

#include <limits.h>
#include <sys/sysmacros.h>

enum {
	V3_FH_MAX = 64,
	REPLY_OVERHEAD = 256,
	TIME_KEEP = 0,
	TIME_SERVER = 1,
	TIME_CLIENT = 2,
};

/* Points an unwanted result at a place that lasts to the end of the enclosing block, and zeroes it.
 */
#define RESULT(pointer) \
	memset((pointer) = (pointer) ?: &(typeof(*(pointer))){ 0 }, 0, sizeof(*(pointer)))

bool fh_equal(const struct fh *a, const struct fh *b)
{
	return slice_equal(slice_make(a->data, a->len), slice_make(b->data, b->len));
}

void put_fh(struct call *call, const struct fh *fh)
{
	put_opaque(call, fh->data, fh->len);
}

void get_fh(struct call *call, struct fh *fh)
{
	fh->len = get_u32(call);
	expect(fh->len <= (call->version == 3 ? V3_FH_MAX : FH_MAX), "a handle of %u bytes",
	       fh->len);
	get_copy(call, fh->data, fh->len);
}

static void put_time(struct call *call, struct timespec time)
{
	put_u32(call, time.tv_sec);
	put_u32(call, time.tv_nsec);
}

static struct timespec get_time(struct call *call)
{
	struct timespec time;

	time.tv_sec = get_u32(call);
	time.tv_nsec = get_u32(call);
	return time;
}

static bool put_flag(struct call *call, bool flag)
{
	put_u32(call, flag);
	return flag;
}

static void put_set_time(struct call *call, bool now, bool given, struct timespec time)
{
	put_u32(call, given ? TIME_CLIENT : now ? TIME_SERVER : TIME_KEEP);
	if (given)
		put_time(call, time);
}

void v3_put_sattr(struct call *call, const struct v3_sattr *attr)
{
	static const struct v3_sattr nothing;

	attr = attr ?: &nothing;
	if (put_flag(call, attr->set & SET_MODE))
		put_u32(call, attr->mode);
	if (put_flag(call, attr->set & SET_UID))
		put_u32(call, attr->uid);
	if (put_flag(call, attr->set & SET_GID))
		put_u32(call, attr->gid);
	if (put_flag(call, attr->set & SET_SIZE))
		put_u64(call, attr->size);
	put_set_time(call, attr->set & SET_ATIME_NOW, attr->set & SET_ATIME, attr->atime);
	put_set_time(call, attr->set & SET_MTIME_NOW, attr->set & SET_MTIME, attr->mtime);
}

static void get_attr(struct call *call, struct v3_attr *attr)
{
	attr->present = true;
	attr->type = get_u32(call);
	attr->mode = get_u32(call);
	attr->nlink = get_u32(call);
	attr->uid = get_u32(call);
	attr->gid = get_u32(call);
	attr->size = get_u64(call);
	attr->used = get_u64(call);
	attr->major = get_u32(call);
	attr->minor = get_u32(call);
	attr->fsid = get_u64(call);
	attr->fileid = get_u64(call);
	attr->atime = get_time(call);
	attr->mtime = get_time(call);
	attr->ctime = get_time(call);
}

static void get_post_op(struct call *call, struct v3_attr *attr)
{
	RESULT(attr);
	if (get_bool(call))
		get_attr(call, attr);
}

static void get_wcc(struct call *call, struct v3_wcc *wcc)
{
	RESULT(wcc);
	wcc->before.present = get_bool(call);
	if (wcc->before.present) {
		wcc->before.size = get_u64(call);
		wcc->before.mtime = get_time(call);
		wcc->before.ctime = get_time(call);
	}
	get_post_op(call, &wcc->after);
}

static uint32_t get_status(struct call *call)
{
	return get_u32(call_finish(call));
}

static uint32_t ended(struct call *call, uint32_t status)
{
	get_end(call);
	return status;
}

static struct call *sent(struct call *call)
{
	call_send(call);
	return call;
}

/* For the replies that start with the object's attributes, whatever their status. */
static uint32_t run_on_object(struct call *call)
{
	uint32_t status = get_status(sent(call));

	get_post_op(call, NULL);
	return status;
}

struct call *v3_start(struct call *call, enum v3_procedure procedure, const struct fh *fh,
		      const char *name)
{
	put_fh(call_start(call, PROGRAM_NFS, 3, procedure), fh);
	if (name)
		put_string(call, name);
	return call;
}

void v3_null(struct client *client)
{
	get_end(call_run(call_start(call_scratch(client), PROGRAM_NFS, 3, V3_NULL)));
}

uint32_t v3_get_getattr(struct call *call, struct v3_attr *attr)
{
	uint32_t status = get_status(call);

	RESULT(attr);
	if (status == ST_OK)
		get_attr(call, attr);
	return ended(call, status);
}

uint32_t v3_getattr(struct client *client, const struct fh *fh, struct v3_attr *attr)
{
	return v3_get_getattr(sent(v3_start(call_scratch(client), V3_GETATTR, fh, NULL)), attr);
}

uint32_t v3_get_wcc(struct call *call, struct v3_wcc *wcc)
{
	uint32_t status = get_status(call);

	get_wcc(call, wcc);
	return ended(call, status);
}

uint32_t v3_setattr(struct client *client, const struct fh *fh, const struct v3_sattr *attr,
		    const struct timespec *guard, struct v3_wcc *wcc)
{
	struct call *call = v3_start(call_scratch(client), V3_SETATTR, fh, NULL);

	v3_put_sattr(call, attr);
	if (put_flag(call, guard))
		put_time(call, *guard);
	return v3_get_wcc(sent(call), wcc);
}

uint32_t v3_get_lookup(struct call *call, struct v3_object *found)
{
	uint32_t status = get_status(call);

	RESULT(found);
	if (status == ST_OK) {
		get_fh(call, &found->fh);
		get_post_op(call, &found->attr);
	}
	get_post_op(call, &found->dir.after);
	return ended(call, status);
}

uint32_t v3_lookup(struct client *client, const struct fh *dir, const char *name,
		   struct v3_object *found)
{
	return v3_get_lookup(sent(v3_start(call_scratch(client), V3_LOOKUP, dir, name)), found);
}

struct fh v3_walk(struct client *client, const struct fh *dir, const char *path)
{
	struct text copy = text("%s", path);
	struct fh at = *dir;

	for (char *rest = copy.s, *name; (name = strsep(&rest, "/"));) {
		struct v3_object found;
		uint32_t status = v3_lookup(client, &at, name, &found);

		expect(status == ST_OK, "LOOKUP of %s in %s: status %u", name, path, status);
		at = found.fh;
	}
	return at;
}

uint32_t v3_access(struct client *client, const struct fh *fh, uint32_t asked, uint32_t *granted)
{
	struct call *call = v3_start(call_scratch(client), V3_ACCESS, fh, NULL);
	uint32_t status;

	RESULT(granted);
	put_u32(call, asked);
	status = run_on_object(call);
	if (status == ST_OK)
		*granted = get_u32(call);
	return ended(call, status);
}

uint32_t v3_readlink(struct client *client, const struct fh *fh, struct slice *target)
{
	struct call *call = v3_start(call_scratch(client), V3_READLINK, fh, NULL);
	uint32_t status;

	RESULT(target);
	call->reply_max = PATH_MAX + REPLY_OVERHEAD;
	status = run_on_object(call);
	if (status == ST_OK)
		*target = get_payload(call);
	return ended(call, status);
}

struct call *v3_put_read(struct call *call, const struct fh *fh, uint64_t offset, uint32_t count)
{
	put_u64(v3_start(call, V3_READ, fh, NULL), offset);
	put_u32(call, count);
	call->result_max = MIN(count, 2 * MiB);
	call->reply_max = REPLY_OVERHEAD;
	return call;
}

uint32_t v3_get_read(struct call *call, struct v3_data *data)
{
	uint32_t status = get_status(call);

	RESULT(data);
	get_post_op(call, &data->attr);
	if (status == ST_OK) {
		uint32_t count = get_u32(call);

		data->eof = get_bool(call);
		data->bytes = get_payload(call);
		expect(count == data->bytes.len, "READ's two counts differ");
	}
	return ended(call, status);
}

uint32_t v3_read(struct client *client, const struct fh *fh, uint64_t offset, uint32_t count,
		 struct v3_data *data)
{
	return v3_get_read(sent(v3_put_read(call_scratch(client), fh, offset, count)), data);
}

uint8_t *v3_put_write(struct call *call, const struct fh *fh, uint64_t offset, uint32_t count,
		      enum stability stability)
{
	put_u64(v3_start(call, V3_WRITE, fh, NULL), offset);
	put_u32(call, count);
	put_u32(call, stability);
	return put_payload(call, count);
}

uint32_t v3_get_write(struct call *call, struct v3_written *written)
{
	uint32_t status = get_status(call);

	RESULT(written);
	get_wcc(call, &written->wcc);
	if (status == ST_OK && call->procedure == V3_WRITE) {
		written->count = get_u32(call);
		written->committed = get_u32(call);
	}
	if (status == ST_OK)
		written->verifier = get_u64(call);
	return ended(call, status);
}

uint32_t v3_write(struct client *client, const struct fh *fh, uint64_t offset, struct slice bytes,
		  enum stability stability, struct v3_written *written)
{
	struct call *call = call_scratch(client);

	memcpy(v3_put_write(call, fh, offset, bytes.len, stability), bytes.data, bytes.len);
	return v3_get_write(sent(call), written);
}

uint32_t v3_commit(struct client *client, const struct fh *fh, struct v3_written *written)
{
	struct call *call = v3_start(call_scratch(client), V3_COMMIT, fh, NULL);

	put_u64(call, 0);
	put_u32(call, 0);
	return v3_get_write(sent(call), written);
}

uint32_t v3_get_created(struct call *call, struct v3_object *made)
{
	uint32_t status = get_status(call);

	RESULT(made);
	if (status == ST_OK) {
		if (get_bool(call))
			get_fh(call, &made->fh);
		get_post_op(call, &made->attr);
	}
	get_wcc(call, &made->dir);
	return ended(call, status);
}

struct call *v3_put_create(struct call *call, const struct fh *dir, const char *name,
			   enum create_mode mode, const struct v3_sattr *attr)
{
	put_u32(v3_start(call, V3_CREATE, dir, name), mode);
	if (mode != CREATE_EXCLUSIVE)
		v3_put_sattr(call, attr);
	return call;
}

uint32_t v3_create(struct client *client, const struct fh *dir, const char *name,
		   enum create_mode mode, const struct v3_sattr *attr, struct v3_object *made)
{
	return v3_get_created(sent(v3_put_create(call_scratch(client), dir, name, mode, attr)),
			      made);
}

uint32_t v3_create_exclusive(struct client *client, const struct fh *dir, const char *name,
			     uint64_t verifier, struct v3_object *made)
{
	struct call *call = v3_put_create(call_scratch(client), dir, name, CREATE_EXCLUSIVE, NULL);

	put_u64(call, verifier);
	return v3_get_created(sent(call), made);
}

uint32_t v3_mkdir(struct client *client, const struct fh *dir, const char *name,
		  const struct v3_sattr *attr, struct v3_object *made)
{
	struct call *call = v3_start(call_scratch(client), V3_MKDIR, dir, name);

	v3_put_sattr(call, attr);
	return v3_get_created(sent(call), made);
}

uint32_t v3_symlink(struct client *client, const struct fh *dir, const char *name,
		    const char *target, struct v3_object *made)
{
	struct call *call = v3_start(call_scratch(client), V3_SYMLINK, dir, name);
	struct slice bytes = slice_from_string(target);

	v3_put_sattr(call, V3_MODE(0777));
	memcpy(put_payload(call, bytes.len), bytes.data, bytes.len);
	return v3_get_created(sent(call), made);
}

uint32_t v3_mknod(struct client *client, const struct fh *dir, const char *name,
		  enum file_type type, dev_t device, struct v3_object *made)
{
	struct call *call = v3_start(call_scratch(client), V3_MKNOD, dir, name);
	bool is_device = type == FT_BLK || type == FT_CHR;

	put_u32(call, type);
	if (is_device || type == FT_SOCK || type == FT_FIFO)
		v3_put_sattr(call, V3_MODE(0640));
	if (is_device) {
		put_u32(call, major(device));
		put_u32(call, minor(device));
	}
	return v3_get_created(sent(call), made);
}

uint32_t v3_remove(struct client *client, const struct fh *dir, const char *name,
		   struct v3_wcc *wcc)
{
	return v3_get_wcc(sent(v3_start(call_scratch(client), V3_REMOVE, dir, name)), wcc);
}

uint32_t v3_rmdir(struct client *client, const struct fh *dir, const char *name, struct v3_wcc *wcc)
{
	return v3_get_wcc(sent(v3_start(call_scratch(client), V3_RMDIR, dir, name)), wcc);
}

uint32_t v3_rename(struct client *client, const struct fh *from_dir, const char *from,
		   const struct fh *to_dir, const char *to, struct v3_wcc wcc[2])
{
	struct call *call = v3_start(call_scratch(client), V3_RENAME, from_dir, from);
	uint32_t status;

	put_fh(call, to_dir);
	put_string(call, to);
	status = get_status(sent(call));
	get_wcc(call, wcc);
	get_wcc(call, wcc ? &wcc[1] : NULL);
	return ended(call, status);
}

uint32_t v3_link(struct client *client, const struct fh *fh, const struct fh *dir, const char *name,
		 struct v3_object *linked)
{
	struct call *call = v3_start(call_scratch(client), V3_LINK, fh, NULL);
	uint32_t status;

	RESULT(linked);
	put_fh(call, dir);
	put_string(call, name);
	status = get_status(sent(call));
	get_post_op(call, &linked->attr);
	get_wcc(call, &linked->dir);
	return ended(call, status);
}

struct call *v3_put_readdir(struct call *call, const struct fh *dir, bool plus,
			    const struct v3_listing *listing, uint32_t count)
{
	put_u64(v3_start(call, plus ? V3_READDIRPLUS : V3_READDIR, dir, NULL), listing->cookie);
	put_u64(call, listing->verifier);
	if (plus)
		put_u32(call, count);
	put_u32(call, count);
	call->reply_max = count + REPLY_OVERHEAD;
	return call;
}

uint32_t v3_get_readdir(struct call *call, struct v3_listing *listing)
{
	uint32_t status = get_status(call);

	get_post_op(call, NULL);
	if (status != ST_OK)
		return ended(call, status);
	listing->verifier = get_u64(call);
	return status;
}

bool v3_get_entry(struct call *call, struct v3_listing *listing, struct v3_entry *entry)
{
	if (!get_bool(call)) {
		listing->eof = get_bool(call);
		get_end(call);
		return false;
	}
	entry->fileid = get_u64(call);
	get_string(call, entry->name, sizeof(entry->name));
	listing->cookie = entry->cookie = get_u64(call);
	entry->attr.present = false;
	entry->fh.len = 0;
	if (call->procedure == V3_READDIRPLUS) {
		get_post_op(call, &entry->attr);
		if (get_bool(call))
			get_fh(call, &entry->fh);
	}
	return true;
}

uint32_t v3_fsstat(struct client *client, const struct fh *fh, struct v3_fsstat *usage)
{
	struct call *call = v3_start(call_scratch(client), V3_FSSTAT, fh, NULL);
	uint32_t status = run_on_object(call);

	RESULT(usage);
	if (status == ST_OK) {
		usage->bytes = get_u64(call);
		usage->free_bytes = get_u64(call);
		usage->available_bytes = get_u64(call);
		usage->files = get_u64(call);
		usage->free_files = get_u64(call);
		usage->available_files = get_u64(call);
		get_u32(call); /* invarsec */
	}
	return ended(call, status);
}

uint32_t v3_fsinfo(struct client *client, const struct fh *fh, struct v3_fsinfo *info)
{
	struct call *call = v3_start(call_scratch(client), V3_FSINFO, fh, NULL);
	uint32_t status = run_on_object(call);

	RESULT(info);
	if (status == ST_OK) {
		info->rtmax = get_u32(call);
		info->rtpref = get_u32(call);
		info->rtmult = get_u32(call);
		info->wtmax = get_u32(call);
		info->wtpref = get_u32(call);
		info->wtmult = get_u32(call);
		info->dtpref = get_u32(call);
		info->max_file_size = get_u64(call);
		info->time_delta = get_time(call);
		info->properties = get_u32(call);
	}
	return ended(call, status);
}

uint32_t v3_pathconf(struct client *client, const struct fh *fh, struct v3_pathconf *limits)
{
	struct call *call = v3_start(call_scratch(client), V3_PATHCONF, fh, NULL);
	uint32_t status = run_on_object(call);

	RESULT(limits);
	if (status == ST_OK) {
		limits->link_max = get_u32(call);
		limits->name_max = get_u32(call);
		limits->no_trunc = get_bool(call);
		limits->chown_restricted = get_bool(call);
		limits->case_insensitive = get_bool(call);
		limits->case_preserving = get_bool(call);
	}
	return ended(call, status);
}

uint32_t mnt_mount(struct client *client, const char *path, struct fh *root, uint32_t *flavors)
{
	struct call *call = call_start(call_scratch(client), PROGRAM_MOUNT, 3, MNT_MNT);
	uint32_t status, listed = 0;

	RESULT(root);
	put_string(call, path);
	status = get_status(sent(call));
	if (status == ST_OK) {
		get_fh(call, root);
		for (uint32_t count = get_u32(call); count; count--) {
			uint32_t flavor = get_u32(call);

			listed |= flavor < 32 ? UINT32_C(1) << flavor : 0;
		}
	}
	if (flavors)
		*flavors = listed;
	return ended(call, status);
}
