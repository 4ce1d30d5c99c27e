/*
 * A COMPOUND in progress: RFC 7530, 15.2 and RFC 8881, 16.2.
 *
 * Operations are decoded as they are reached. One that must wait returns NFS4_DEFER; the request is
 * parked with this structure, and that operation later runs again from its start. So it may defer
 * only after steps that can be repeated, or whose result it keeps: a 4.0 owner's seqid, a file that
 * it has created, and the data of a stable WRITE.
 */
#pragma once

#include "nfs/common/access.h"
#include "nfs/v4/proto.h"
#include "rpc/sched/reply.h"

/* An nfsstat4, or one of the two below, which never reach the wire. */
typedef uint32_t nfs4_status_t;

enum {
	NFS4_DEFER = 1 << 20,
	NFS4_REPLAYED, /* the results are an earlier reply's, whose status is in replay_status */
};

/* A stateid's "other" field is the client's id and a number within that client. */
struct nfs4_stateid {
	uint32_t seqid;
	uint64_t client;
	uint32_t id;
};

enum nfs4_fh_kind {
	NFS4_FH_UNSET,
	NFS4_FH_REAL,	  /* a file of an export, whose node is in the object */
	NFS4_FH_PSEUDO,	  /* a directory of the pseudo file system */
	NFS4_FH_ABSENT,	  /* the root of an export that is a referral: see referral.h */
	NFS4_FH_WRONGSEC, /* a file that the caller's flavor may not reach: see wrongsec.h */
};

/* The current or the saved file handle. */
struct nfs4_fh {
	enum nfs4_fh_kind kind;
	struct nfs_object object; /* if it is absent or wrongsec, just the export and its entry */
	const struct nfs_pseudo_node *pseudo; /* if it is pseudo or absent */
	struct slice wrongsec_handle;	      /* in the call, or empty for the export's root */
	bool has_stateid;
	struct nfs4_stateid stateid; /* RFC 8881, 16.2.3.1.2 */
};

struct compound {
	struct rpc_req *req;
	struct xdr_in *in;
	struct xdr_out *out;
	uint32_t minor;
	uint32_t index, count; /* of operations */
	uint32_t opcode;
	size_t status_at, count_at;
	struct nfs4_fh current, saved;

	/* The session's client, or in 4.0 the one that an operation last named. */
	struct nfs4_client *client;

	struct nfs4_session *session;
	struct nfs4_slot *slot;
	bool cache_reply;
	size_t max_reply; /* the session's limit */
	bool finished;	  /* the whole reply has been copied from the slot's cache */

	struct nfs4_owner *sequenced; /* 4.0: the owner whose seqid this operation has taken */
	uint32_t seqid;
	bool must_delay; /* the operation must take its seqid, and then say DELAY */
	nfs4_status_t replay_status;
	struct fs_handle replay_handle;

	/* What this operation had created when it was parked: a reference, or NULL. */
	struct fs_node *created;

	/* When this operation first asked the holder of a write delegation for attributes, or 0. */
	int64_t asked_holder_ns;

	/* How often this READDIR has waited, and the offset in the reply that it last reached. */
	unsigned int listing_waits;
	size_t listed_to;

	/* accounting.c's. */
	uint32_t accounted; /* operations that have begun */
	uint8_t free_attribute_ops;
	bool is_named, has_changed;
};

enum nfs4_op_flags {
	NFS4_NEEDS_FILE = 1 << 0,  /* a current file handle */
	NFS4_NEEDS_SAVED = 1 << 1, /* and a saved one */
	NFS4_CHANGES = 1 << 2,	   /* not idempotent */
	NFS4_ONLY_IN_4_0 = 1 << 3,
	NFS4_SESSIONLESS = 1 << 4, /* may stand alone, without SEQUENCE */
	NFS4_HAS_SEQID = 1 << 5,   /* in 4.0 */
	NFS4_ALSO_ABSENT = 1 << 6, /* its file may be in an absent file system */
};

struct nfs4_op {
	const char *name;
	nfs4_status_t (*run)(struct compound *c); /* NULL: not supported */
	enum nfs4_op_flags flags;
	uint16_t result_size; /* reserved before it runs; it reserves anything more itself */
};

/* NULL if @opcode is illegal in that minor version. */
const struct nfs4_op *nfs4_op_for(uint32_t opcode, uint32_t minor);

/* @err is 0 or a negative errno. */
nfs4_status_t nfs4_status(int err);

/* How many more bytes the session and the transport let the reply have. */
size_t nfs4_reply_room(const struct compound *c);

/* Makes room for @size more bytes of results, or says that the reply would be too big. */
nfs4_status_t nfs4_reserve(struct compound *c, size_t size);

/* What must still fit after a result that takes all the room it can. */
size_t nfs4_room_for_rest(const struct compound *c);

static inline bool nfs4_is_last_op(const struct compound *c)
{
	return c->index + 1 == c->count;
}

/* For an error that 4.0 does not have. */
static inline nfs4_status_t nfs4_since_4_1(const struct compound *c, nfs4_status_t status,
					   nfs4_status_t in_4_0)
{
	return c->minor > 0 ? status : in_4_0;
}

static inline mode_t nfs4_type_of(const struct nfs4_fh *file)
{
	return file->kind == NFS4_FH_REAL ? fs_info(file->object.node)->type : S_IFDIR;
}

/* Whether an operation may use @file. */
static inline bool nfs4_is_set(const struct nfs4_fh *file)
{
	return file->kind != NFS4_FH_UNSET && file->kind != NFS4_FH_WRONGSEC;
}

/* Whether @file is a directory that exists on no disk. */
static inline bool nfs4_is_pseudo(const struct nfs4_fh *file)
{
	return file->kind == NFS4_FH_PSEUDO || file->kind == NFS4_FH_ABSENT;
}

static inline bool nfs4_is_absent(const struct nfs4_fh *file)
{
	return file->kind == NFS4_FH_ABSENT;
}

static inline bool nfs4_is_wrongsec(const struct nfs4_fh *file)
{
	return file->kind == NFS4_FH_WRONGSEC;
}

static inline void nfs4_fh_clear(struct nfs4_fh *file)
{
	nfs_object_put(&file->object);
	file->kind = NFS4_FH_UNSET;
	file->object.entry = NULL;
	file->pseudo = NULL;
	file->has_stateid = false;
}

/* Moves @file into the current file handle. */
static inline void nfs4_set_current(struct compound *c, const struct nfs4_fh *file)
{
	nfs4_fh_clear(&c->current);
	c->current = *file;
}

/* filehandle.c */

/* Sets the kind of @file from the result @err of finding its object. A referral becomes success. */
int nfs4_fh_classify(struct nfs4_fh *file, int err);

nfs4_status_t nfs4_put_handle(struct compound *c, struct slice handle);
void nfs4_handle_of(const struct nfs4_fh *file, struct fs_handle *handle);
nfs4_status_t nfs4_need_directory(const struct nfs4_fh *file);
nfs4_status_t nfs4_need_regular(const struct compound *c, const struct nfs4_fh *file);

/* Decodes a component4, and returns what is wrong with it as a name. */
nfs4_status_t nfs4_get_name(struct compound *c, struct fs_name *name);

/* Looks @name up in the directory @dir, real or pseudo. Returns a negative errno. */
int nfs4_find_parent(struct compound *c, const struct nfs4_fh *dir, struct nfs4_fh *parent);
int nfs4_find_child(struct compound *c, const struct nfs4_fh *dir, const char *name,
		    struct nfs4_fh *child);

/* A directory's or a file's change attribute around an operation. */
struct nfs4_change {
	const struct nfs_object *object;
	struct fs_before before;
};

/* dirops.c. Fails on the pseudo file system, which is read-only. */
nfs4_status_t nfs4_change_begin(struct nfs4_change *change, const struct nfs4_fh *file);
/* In its stead, for an OPEN that creates nothing. */
nfs4_status_t nfs4_change_none(struct nfs4_change *change, const struct nfs4_fh *dir);
void nfs4_put_change(struct xdr_out *out, const struct nfs4_change *change);
