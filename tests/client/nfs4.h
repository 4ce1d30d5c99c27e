/*
 * NFSv4 (RFC 7530, 8881, 7862) for the test client: a COMPOUND builder, and client state on top.
 *
 *	call = v4_begin(session, dir);
 *	put_string(v4_op(call, OP_REMOVE), name);
 *	status = v4_run(call, OP_REMOVE);
 */
#pragma once

#include "tests/client/nfs3.h"

enum {
	V4_SLOTS = 32, /* asked for */
	V4_ID_SIZE = 16,
	V4_CALLBACK_PROGRAM = 0x40000000,
};

enum v4_op {
	OP_ACCESS = 3,
	OP_CLOSE = 4,
	OP_COMMIT = 5,
	OP_CREATE = 6,
	OP_GETATTR = 9,
	OP_GETFH = 10,
	OP_LINK = 11,
	OP_LOCK = 12,
	OP_LOCKT = 13,
	OP_LOCKU = 14,
	OP_LOOKUP = 15,
	OP_LOOKUPP = 16,
	OP_OPEN = 18,
	OP_OPEN_CONFIRM = 20,
	OP_OPEN_DOWNGRADE = 21,
	OP_PUTFH = 22,
	OP_PUTROOTFH = 24,
	OP_READ = 25,
	OP_READDIR = 26,
	OP_READLINK = 27,
	OP_REMOVE = 28,
	OP_RENAME = 29,
	OP_RENEW = 30,
	OP_RESTOREFH = 31,
	OP_SAVEFH = 32,
	OP_SECINFO = 33,
	OP_SETATTR = 34,
	OP_SETCLIENTID = 35,
	OP_SETCLIENTID_CONFIRM = 36,
	OP_WRITE = 38,
	OP_BIND_CONN_TO_SESSION = 41,
	OP_EXCHANGE_ID = 42,
	OP_CREATE_SESSION = 43,
	OP_DESTROY_SESSION = 44,
	OP_FREE_STATEID = 45,
	OP_SECINFO_NO_NAME = 52,
	OP_SEQUENCE = 53,
	OP_DESTROY_CLIENTID = 57,
	OP_RECLAIM_COMPLETE = 58,
	OP_ALLOCATE = 59,
	OP_COPY = 60,
	OP_DEALLOCATE = 62,
	OP_OFFLOAD_CANCEL = 66,
	OP_OFFLOAD_STATUS = 67,
	OP_READ_PLUS = 68,
	OP_SEEK = 69,
	OP_GETXATTR = 72,
	OP_SETXATTR = 73,
	OP_LISTXATTRS = 74,
	OP_REMOVEXATTR = 75,
};

enum v4_callback_op {
	CB_SEQUENCE = 11,
	CB_NOTIFY_LOCK = 13,
	CB_OFFLOAD = 15
};

/* Beyond enum status. */
enum v4_status {
	ST_DENIED = 10010,
	ST_EXPIRED = 10011,
	ST_LOCKED = 10012,
	ST_GRACE = 10013,
	ST_SHARE_DENIED = 10015,
	ST_WRONGSEC = 10016,
	ST_CLID_INUSE = 10017,
	ST_RESOURCE = 10018,
	ST_MOVED = 10019,
	ST_STALE_CLIENTID = 10022,
	ST_STALE_STATEID = 10023,
	ST_OLD_STATEID = 10024,
	ST_BAD_STATEID = 10025,
	ST_ATTRNOTSUPP = 10032,
	ST_NO_GRACE = 10033,
	ST_RECLAIM_BAD = 10034,
	ST_BADOWNER = 10039,
	ST_BADSESSION = 10052,
	ST_CONN_NOT_BOUND = 10055,
	ST_SEQ_MISORDERED = 10063,
	ST_RETRY_UNCACHED_REP = 10068,
	ST_SEQ_FALSE_RETRY = 10076,
	ST_WRONG_CRED = 10082,
};

enum v4_attr {
	ATTR_TYPE = 1,
	ATTR_CHANGE = 3,
	ATTR_SIZE = 4,
	ATTR_FSID = 8,
	ATTR_RDATTR_ERROR = 11,
	ATTR_ACL = 12,
	ATTR_FILEID = 20,
	ATTR_FS_LOCATIONS = 24,
	ATTR_MODE = 33,
	ATTR_NUMLINKS = 35,
	ATTR_OWNER = 36,
	ATTR_OWNER_GROUP = 37,
	ATTR_RAWDEV = 41,
	ATTR_SPACE_USED = 45,
	ATTR_TIME_ACCESS = 47,
	ATTR_TIME_METADATA = 52,
	ATTR_TIME_MODIFY = 53,
	ATTR_MOUNTED_ON_FILEID = 55,
};

/* Sets of attributes are 64-bit masks. */
#define ATTR(name) (UINT64_C(1) << ATTR_##name)

enum v4_share {
	SHARE_READ = 1,
	SHARE_WRITE = 2,
	SHARE_BOTH = 3
};

enum v4_lock_type {
	LOCK_SHARED = 1,
	LOCK_EXCLUSIVE,
	LOCK_SHARED_WAIT,
	LOCK_EXCLUSIVE_WAIT
};

struct stateid {
	uint32_t seqid;
	uint8_t other[12];
};

/* A client id, and from minor version 1 on its session. */
struct session {
	struct client *client;
	uint32_t minor;
	char owner[64];
	uint64_t clientid;
	uint8_t id[V4_ID_SIZE];
	uint32_t nslots, sequence[V4_SLOTS]; /* the last used on each */
	uint32_t slot; /* for synchronous calls; threads that share a session each take a copy */
};

/* One open by an owner of its own, with a lock owner of the same name. */
struct v4_file {
	/* For v4_open(). */
	enum v4_share access; /* default: both */
	uint32_t deny;
	bool create, reclaim;

	struct session *session;
	struct fh fh;
	uint64_t owner; /* chosen by v4_open() if 0 */
	struct stateid stateid, lock_stateid;
	bool has_lock_stateid;
	uint32_t result_flags;
	uint32_t open_seqid, lock_seqid; /* the next to use, in minor version 0 */
};

struct v4_range {
	uint64_t offset, length;
};

#define WHOLE_FILE ((struct v4_range){ 0, UINT64_MAX })

/* Building. These return @call. */
struct call *v4_start(struct call *call, uint32_t minor);
struct call *v4_op(struct call *call, enum v4_op op);

/* Starts a COMPOUND with the SEQUENCE that the minor version needs. */
struct call *v4_sequence(struct call *call, struct session *session, uint32_t slot, bool cache);

/* PUTFH, or for NULL PUTROOTFH. */
struct call *v4_put_fh(struct call *call, const struct fh *fh);

/* The scratch call, on session->slot, with v4_put_fh(). */
struct call *v4_begin(struct session *session, const struct fh *fh);

void put_stateid(struct call *call, const struct stateid *stateid); /* NULL is anonymous */
void put_bitmap(struct call *call, uint64_t attrs);

/* Attribute values go between these two. */
size_t put_attrs_begin(struct call *call, uint64_t attrs);
void put_attrs_end(struct call *call, size_t begun);

void v4_put_read(struct call *call, const struct stateid *stateid, uint64_t offset, uint32_t count);
uint8_t *v4_put_write(struct call *call, const struct stateid *stateid, uint64_t offset,
		      uint32_t count, enum stability stability);
void v4_put_readdir(struct call *call, uint64_t cookie, uint32_t count, uint64_t attrs);
void v4_put_mkdir(struct call *call, const char *name);

/* Of @name in the current directory, or for NULL of the current file. */
void v4_put_open(struct call *call, struct v4_file *file, const char *name);

/*
 * Reading. v4_next() passes over SEQUENCE and the operations that have no results, and returns the
 * status of @op, or of the first to fail before it. v4_first() first waits and reads the reply's
 * head; v4_run() sends as well.
 */
uint32_t v4_next(struct call *call, enum v4_op op);
uint32_t v4_first(struct call *call, enum v4_op op);
uint32_t v4_run(struct call *call, enum v4_op op);

void get_stateid(struct call *call, struct stateid *stateid);
uint64_t get_bitmap(struct call *call);
void get_change_info(struct call *call);
void v4_get_open(struct call *call, struct v4_file *file);

/* Reads a GETATTR result up to its values, which must be exactly @attrs. Returns their length. */
size_t get_attrs_begin(struct call *call, uint64_t attrs);

/* Client ids and sessions. v4_try_login() makes both, with a backchannel on the connection. */
uint32_t v4_try_login(struct session *session, struct client *client, uint32_t minor,
		      const char *owner);

/* A session for session->clientid, whose callbacks are to have @callback_flavor. */
uint32_t v4_create_session(struct session *session, uint32_t sequence, uint32_t callback_flavor);

/* Also says that there is nothing to reclaim. Fails the test if refused. */
void v4_login(struct session *session, struct client *client, uint32_t minor, const char *owner);
uint32_t v4_reclaim_complete(struct session *session);
uint32_t v4_renew(struct session *session);

/* Binds the client's present connection to the session, in both directions. */
uint32_t v4_bind(struct session *session);

/* Destroys the session and then the client id. */
uint32_t v4_logout(struct session *session);

/* Looks up a path from @dir, or for NULL from the server's root. */
uint32_t v4_walk(struct session *session, const struct fh *dir, const char *path, struct fh *found);

/* @fh is the directory, or if @name is NULL the file. */
uint32_t v4_open(struct session *session, const struct fh *fh, const char *name,
		 struct v4_file *file);
uint32_t v4_close(struct v4_file *file);
uint32_t v4_write(struct v4_file *file, uint64_t offset, struct slice bytes);

/* Reclaims if file->reclaim is set. @holder, if not NULL, gets the range that denies the lock. */
uint32_t v4_lock(struct v4_file *file, enum v4_lock_type type, struct v4_range range,
		 struct v4_range *holder);
uint32_t v4_test_lock(struct v4_file *file, enum v4_lock_type type, struct v4_range range,
		      struct v4_range *holder);
uint32_t v4_unlock(struct v4_file *file, struct v4_range range);

/* Acknowledges the next callback, which must be @op, and returns it at that operation's arguments.
 */
struct call *v4_await_callback(struct session *session, enum v4_callback_op op, int timeout_ms);
