/*
 * The one way from a request to a file: every handle that a client presents comes through here,
 * and every time the client is checked against the export.
 *
 * Besides the file layer's errors, these return:
 *
 *   -EPARKED    the request is parked; nothing has changed, and the handler must defer
 *   -EAGAIN     a name service or the file system is not answering, awaited or paused; retry later
 *   -EACCES     no entry of the export admits this client
 *   -EPERM      the entry demands a reserved port
 *   -EWRONGSEC  the entry does not allow this security flavor, or this xprtsec
 *   -EMOVED     the entry refers this NFSv4 client to another server
 */
#pragma once

#include "nfs/common/export_set.h"

/* How a caller departs from the plain rules of an export. Each program says what it needs. */
enum nfs_rules {
	NFS_RULES_PLAIN = 0,

	/* Any flavor will do, since MOUNT is how a client learns them. No groups are looked up. */
	NFS_RULE_MOUNTING = 1 << 0,

	/* A client without a ticket may ask about a Kerberos export's root: RFC 2623, 2.3.2. */
	NFS_RULE_ROOT_PROBE = 1 << 1,

	/* Clients lock with AUTH_SYS whatever they mounted with, and insecure_locks applies. */
	NFS_RULE_LOCKING = 1 << 2,

	/* "secure" does not apply. */
	NFS_RULE_ANY_PORT = 1 << 3,

	/* A referral gives -EMOVED, and is not refused. */
	NFS_RULE_REFERRALS = 1 << 4,

	/* The call will go ahead after -EWRONGSEC, so that is not logged as a refusal. */
	NFS_RULE_FLAVOR_EXCUSED = 1 << 5,

	/* The rate limits count the operations that use the handle, and not the call. */
	NFS_RULE_COMPOUND = 1 << 6,
};

/* A file, with the right of this request's caller to reach it. Valid for that request only. */
struct nfs_object {
	const struct nfs_export *exp;
	const struct export_entry *entry;
	struct fs_caller caller;
	struct fs_node *node;	  /* a reference, or NULL */
	enum fs_handle_form form; /* of the handle by which it was reached; look-ups pass it on */
	enum nfs_rules rules;	  /* by which it was reached; look-ups pass them on */
	uint32_t kernel_fs_id;	  /* of the mount that a handle of the kernel's server is on */
	/* From nfs_lookup() of a mount point that is not served: its node, if it has one. */
	const struct nfs_pseudo_node *covered_by;
	bool root_only; /* the caller's flavor lets it see the export's root, and no more */
};

/* Logs and counts a refusal. @entry is the one that was considered, or NULL. */
void nfs_log_refusal(struct rpc_req *req, enum nfs_rules rules, const char *path,
		     const struct export_entry *entry, const char *reason);
uint64_t nfs_refusal_count(void);

/* Finds the file that @handle names. On failure, the node is NULL. */
int nfs_resolve_with(struct rpc_req *req, struct slice handle, enum nfs_rules rules,
		     struct nfs_object *object);

static inline int nfs_resolve(struct rpc_req *req, struct slice handle, struct nfs_object *object)
{
	return nfs_resolve_with(req, handle, NFS_RULES_PLAIN, object);
}

/*
 * Among @first and the other exports with its id, gives the one that has that fsid for this client.
 * -EACCES, which is not logged, if none has.
 */
int nfs_choose_by_fsid(struct rpc_req *req, const struct nfs_export *first,
		       const struct nfs_export **chosen);

/* Finds the root of @exp's path, under the client's own fsid. On failure, the node is NULL. */
int nfs_resolve_root(struct rpc_req *req, const struct nfs_export *exp, enum nfs_rules rules,
		     enum fs_handle_form form, struct nfs_object *object);

/*
 * After -EWRONGSEC from nfs_resolve_with() or nfs_resolve_root(), gives @object its node after all,
 * for an anonymous caller who is only passing through. An empty @handle is the export's root. Tell
 * the client nothing of it.
 */
int nfs_resolve_wrongsec(struct rpc_req *req, struct slice handle, struct nfs_object *object);

/* Finds the directory @path as MNT does. It is defined in nfs/mount/. */
int mount_resolve(struct rpc_req *req, struct slice path, enum nfs_rules rules,
		  struct nfs_object *object);

/* Which other exports a look-up may lead into. */
enum nfs_crossing {
	NFS_CROSS_UNHIDDEN, /* NFSv3: mount points, under nohide or crossmnt */
	NFS_CROSS_ALL,	    /* NFSv4 */
};

/* Whether an NFSv4 look-up under the entry @outer enters the export of a directory that is no mount
 * point. */
bool nfs_plain_directory_crosses(const struct export_entry *inner, const struct export_entry *outer,
				 enum fs_handle_form form);

/* fs_lookup(), and what the exports say about mount points. @attr has no change value. */
int nfs_lookup(struct rpc_req *req, const struct nfs_object *dir, const char *name,
	       enum nfs_crossing crossing, struct nfs_object *child, struct fs_attr *attr);

/* Tells `rnfsctl top` and its like that the call is about @object, which has a node. */
void nfs_note_file(struct rpc_req *req, const struct nfs_object *object);

static inline void nfs_object_put(struct nfs_object *object)
{
	fs_node_put(object->node);
	object->node = NULL;
}
