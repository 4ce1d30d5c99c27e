/* The data that may be placed directly, in any NFS version: RFC 8267, sections 4 and 6.1. */
#pragma once

#include "nfs/common/access.h"

struct nfs_read {
	uint64_t offset;
	uint32_t count;		    /* asked for; then, read */
	const struct fs_attr *attr; /* from fs_authorise_io() */
	size_t after;		    /* reply bytes that must still fit after the data */
	bool may_splice;	    /* nothing later in this request can change the file */
	bool inline_only; /* the result is not one that RFC 8267 lets be placed directly */
	bool eof;
};

/*
 * Both encode an opaque<> at the end of the reply. They may park @req, and on any failure the
 * caller must take back what has been encoded.
 */
int nfs_put_file_data(struct rpc_req *req, const struct nfs_object *file, struct nfs_read *read);
int nfs_put_link_text(struct rpc_req *req, const struct nfs_object *link);

/* Calls fs_write(), whose outcome it leaves in nfs_req_state(@req)->write. It may park @req. */
int nfs_write(struct rpc_req *req, const struct nfs_object *file, uint64_t offset,
	      struct slice data, bool stable);
