/*
 * The one gate from a request to a file: every handle that a client presents comes through here,
 * and every time the client is checked against the export.
 *
 * Besides the file layer's errors, these return:
 *
 *   -EPARKED  the request is parked; nothing has changed, and the handler must defer
 *   -EAGAIN       a name service or the file system is not answering; the client should retry
 *   -EACCES       no entry of the export admits this client
 *   -EPERM        the entry demands a reserved port
 *   -EWRONGSEC   the entry does not allow this security flavor
 *   -EMOVED      the entry refers this NFSv4 client to another server
 */
#pragma once

#include "nfs/common/export_set.h"

/* A file, with the right of this request's caller to reach it. Valid for that request only. */
struct nfs_object {
	const struct nfs_export *exp;
	const struct export_entry *entry;
	struct fs_caller caller;
	struct fs_node *node; /* a reference, or NULL */
	bool root_only;	      /* the caller's flavor lets it see the export's root, and no more */
};

/* Logs and counts. @entry is the one that was considered, or NULL. */
void nfs_log_refusal(const struct rpc_req *req, const char *path, const struct export_entry *entry,
		     const char *reason);
uint64_t nfs_refusal_count(void);

/* Fills in all of @object but its node, which is set to NULL. */
int nfs_admit(struct rpc_req *req, const struct nfs_export *exp, struct nfs_object *object);

/* On failure, the node is NULL. */
int nfs_resolve(struct rpc_req *req, struct slice handle, struct nfs_object *object);
int nfs_resolve_root(struct rpc_req *req, const struct nfs_export *exp, struct nfs_object *object);

/*
 * After -EWRONGSEC from one of those two, gives @object its node after all, for an anonymous
 * caller who is only passing through. An empty @handle is the export's root. Tell the client
 * nothing of it.
 */
int nfs_resolve_wrongsec(struct rpc_req *req, struct slice handle, struct nfs_object *object);

/* As MNT does, in mount.c. */
int mount_resolve(struct rpc_req *req, struct slice path, struct nfs_object *object);

/* Which other exports a look-up may lead into. */
enum nfs_crossing {
	NFS_CROSS_UNHIDDEN, /* NFSv3: mount points, under nohide or crossmnt */
	NFS_CROSS_ALL,	    /* NFSv4 */
};

/* fs_lookup(), and what the exports say about mount points. @attr has no change value. */
int nfs_lookup(struct rpc_req *req, const struct nfs_object *dir, const char *name,
	       enum nfs_crossing crossing, struct nfs_object *child, struct fs_attr *attr);

static inline void nfs_object_put(struct nfs_object *object)
{
	fs_node_put(object->node);
	object->node = NULL;
}
