/*
 * NFSv3 and MOUNT v3 (RFC 1813) for the test client.
 *
 * v3_NAME(client, ...) runs a procedure, decodes all of its reply and returns the status; results
 * may be NULL where they are not wanted. To pipeline, start a call with v3_start() or a v3_put_*()
 * function, send it, and later hand it to the matching v3_get_*().
 */
#pragma once

#include "tests/client/client.h"

enum {
	PROGRAM_NFS = 100003,
	PROGRAM_MOUNT = 100005,
	FH_MAX = 128, /* NFSv4's limit; version 3 allows 64 */
	ENTRY_NAME_MAX = 255,
};

enum v3_procedure {
	V3_NULL,
	V3_GETATTR,
	V3_SETATTR,
	V3_LOOKUP,
	V3_ACCESS,
	V3_READLINK,
	V3_READ,
	V3_WRITE,
	V3_CREATE,
	V3_MKDIR,
	V3_SYMLINK,
	V3_MKNOD,
	V3_REMOVE,
	V3_RMDIR,
	V3_RENAME,
	V3_LINK,
	V3_READDIR,
	V3_READDIRPLUS,
	V3_FSSTAT,
	V3_FSINFO,
	V3_PATHCONF,
	V3_COMMIT,
	V3_PROCEDURES,
};

enum mnt_procedure {
	MNT_NULL,
	MNT_MNT,
	MNT_DUMP,
	MNT_UMNT,
	MNT_UMNTALL,
	MNT_EXPORT
};

/* The numbers that MOUNT and both versions of NFS share, and those of version 3 alone. */
enum status {
	ST_OK = 0,
	ST_PERM = 1,
	ST_NOENT = 2,
	ST_IO = 5,
	ST_NXIO = 6,
	ST_ACCES = 13,
	ST_EXIST = 17,
	ST_XDEV = 18,
	ST_NOTDIR = 20,
	ST_ISDIR = 21,
	ST_INVAL = 22,
	ST_FBIG = 27,
	ST_NOSPC = 28,
	ST_ROFS = 30,
	ST_NAMETOOLONG = 63,
	ST_NOTEMPTY = 66,
	ST_DQUOT = 69,
	ST_STALE = 70,
	ST_BADHANDLE = 10001,
	ST_NOT_SYNC = 10002,
	ST_BAD_COOKIE = 10003,
	ST_NOTSUPP = 10004,
	ST_TOOSMALL = 10005,
	ST_SERVERFAULT = 10006,
	ST_BADTYPE = 10007,
	ST_DELAY = 10008, /* JUKEBOX */
};

enum file_type {
	FT_REG = 1,
	FT_DIR,
	FT_BLK,
	FT_CHR,
	FT_LNK,
	FT_SOCK,
	FT_FIFO
};

enum stability {
	WRITE_UNSTABLE,
	WRITE_DATA_SYNC,
	WRITE_FILE_SYNC
};

enum create_mode {
	CREATE_UNCHECKED,
	CREATE_GUARDED,
	CREATE_EXCLUSIVE
};

enum access_bits {
	MAY_READ = 1,
	MAY_LOOKUP = 2,
	MAY_MODIFY = 4,
	MAY_EXTEND = 8,
	MAY_DELETE = 16,
	MAY_EXECUTE = 32,
	MAY_ANYTHING = 63,
};

struct fh {
	uint32_t len;
	uint8_t data[FH_MAX];
};

struct v3_attr {
	bool present;
	uint32_t type, mode, nlink, uid, gid;
	uint64_t size, used;
	uint32_t major, minor;
	uint64_t fsid, fileid;
	struct timespec atime, mtime, ctime;
};

struct v3_wcc {
	struct v3_attr before; /* size, mtime and ctime alone */
	struct v3_attr after;
};

enum v3_set {
	SET_MODE = 1 << 0,
	SET_UID = 1 << 1,
	SET_GID = 1 << 2,
	SET_SIZE = 1 << 3,
	SET_ATIME = 1 << 4,
	SET_MTIME = 1 << 5,
	SET_ATIME_NOW = 1 << 6,
	SET_MTIME_NOW = 1 << 7,
};

struct v3_sattr {
	unsigned int set;
	uint32_t mode, uid, gid;
	uint64_t size;
	struct timespec atime, mtime;
};

#define V3_MODE(bits) (&(struct v3_sattr){ .set = SET_MODE, .mode = (bits) })

/* From LOOKUP, which fills only dir.after, and from the procedures that create. */
struct v3_object {
	struct fh fh;
	struct v3_attr attr;
	struct v3_wcc dir;
};

struct v3_data {
	struct v3_attr attr;
	struct slice bytes; /* until the call is reused */
	bool eof;
};

/* From WRITE, and but for count and committed from COMMIT. */
struct v3_written {
	struct v3_wcc wcc;
	uint32_t count, committed;
	uint64_t verifier;
};

struct v3_entry {
	uint64_t fileid, cookie;
	char name[ENTRY_NAME_MAX + 1];
	struct v3_attr attr;
	struct fh fh;
};

/* Where a listing stands. All zero is its start. */
struct v3_listing {
	uint64_t cookie, verifier;
	bool eof;
};

struct v3_fsstat {
	uint64_t bytes, free_bytes, available_bytes, files, free_files, available_files;
};

struct v3_fsinfo {
	uint32_t rtmax, rtpref, rtmult, wtmax, wtpref, wtmult, dtpref;
	uint64_t max_file_size;
	struct timespec time_delta;
	uint32_t properties;
};

struct v3_pathconf {
	uint32_t link_max, name_max;
	bool no_trunc, chown_restricted, case_insensitive, case_preserving;
};

bool fh_equal(const struct fh *a, const struct fh *b);
void put_fh(struct call *call, const struct fh *fh);
void get_fh(struct call *call, struct fh *fh);

/* Starts a call whose first argument is @fh and, unless that is NULL, whose second is @name. */
struct call *v3_start(struct call *call, enum v3_procedure procedure, const struct fh *fh,
		      const char *name);
void v3_put_sattr(struct call *call, const struct v3_sattr *attr);
struct call *v3_put_read(struct call *call, const struct fh *fh, uint64_t offset, uint32_t count);
/* Returns the place for the data. */
uint8_t *v3_put_write(struct call *call, const struct fh *fh, uint64_t offset, uint32_t count,
		      enum stability stability);
struct call *v3_put_create(struct call *call, const struct fh *dir, const char *name,
			   enum create_mode mode, const struct v3_sattr *attr);
struct call *v3_put_readdir(struct call *call, const struct fh *dir, bool plus,
			    const struct v3_listing *listing, uint32_t count);

/* Each waits for the reply first. */
uint32_t v3_get_getattr(struct call *call, struct v3_attr *attr);
uint32_t v3_get_lookup(struct call *call, struct v3_object *found);
uint32_t v3_get_read(struct call *call, struct v3_data *data);
uint32_t v3_get_write(struct call *call, struct v3_written *written);
uint32_t v3_get_created(struct call *call, struct v3_object *made);
uint32_t v3_get_wcc(struct call *call, struct v3_wcc *wcc); /* SETATTR, REMOVE, RMDIR */
uint32_t v3_get_readdir(struct call *call, struct v3_listing *listing);

/* After a successful v3_get_readdir(). False past the reply's last entry. */
bool v3_get_entry(struct call *call, struct v3_listing *listing, struct v3_entry *entry);

void v3_null(struct client *client);
uint32_t v3_getattr(struct client *client, const struct fh *fh, struct v3_attr *attr);
uint32_t v3_setattr(struct client *client, const struct fh *fh, const struct v3_sattr *attr,
		    const struct timespec *guard, struct v3_wcc *wcc);
uint32_t v3_lookup(struct client *client, const struct fh *dir, const char *name,
		   struct v3_object *found);
uint32_t v3_access(struct client *client, const struct fh *fh, uint32_t asked, uint32_t *granted);
uint32_t v3_readlink(struct client *client, const struct fh *fh, struct slice *target);
uint32_t v3_read(struct client *client, const struct fh *fh, uint64_t offset, uint32_t count,
		 struct v3_data *data);
uint32_t v3_write(struct client *client, const struct fh *fh, uint64_t offset, struct slice bytes,
		  enum stability stability, struct v3_written *written);
uint32_t v3_create(struct client *client, const struct fh *dir, const char *name,
		   enum create_mode mode, const struct v3_sattr *attr, struct v3_object *made);
uint32_t v3_create_exclusive(struct client *client, const struct fh *dir, const char *name,
			     uint64_t verifier, struct v3_object *made);
uint32_t v3_mkdir(struct client *client, const struct fh *dir, const char *name,
		  const struct v3_sattr *attr, struct v3_object *made);
uint32_t v3_symlink(struct client *client, const struct fh *dir, const char *name,
		    const char *target, struct v3_object *made);
uint32_t v3_mknod(struct client *client, const struct fh *dir, const char *name,
		  enum file_type type, dev_t device, struct v3_object *made);
uint32_t v3_remove(struct client *client, const struct fh *dir, const char *name,
		   struct v3_wcc *wcc);
uint32_t v3_rmdir(struct client *client, const struct fh *dir, const char *name,
		  struct v3_wcc *wcc);
uint32_t v3_rename(struct client *client, const struct fh *from_dir, const char *from,
		   const struct fh *to_dir, const char *to, struct v3_wcc wcc[2]);
uint32_t v3_link(struct client *client, const struct fh *fh, const struct fh *dir, const char *name,
		 struct v3_object *linked);
uint32_t v3_fsstat(struct client *client, const struct fh *fh, struct v3_fsstat *usage);
uint32_t v3_fsinfo(struct client *client, const struct fh *fh, struct v3_fsinfo *info);
uint32_t v3_pathconf(struct client *client, const struct fh *fh, struct v3_pathconf *limits);
uint32_t v3_commit(struct client *client, const struct fh *fh, struct v3_written *written);

/* Looks up each part of a relative path, all of which must exist. */
struct fh v3_walk(struct client *client, const struct fh *dir, const char *path);

/* @flavors gets a bit for each of the flavors below 32 that the server lists. */
uint32_t mnt_mount(struct client *client, const char *path, struct fh *root, uint32_t *flavors);
