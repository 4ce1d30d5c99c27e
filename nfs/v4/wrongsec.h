/*
 * A file handle whose export does not allow the caller's security flavor: RFC 8881, 2.6.3.1.1.
 *
 * The operation that sets one fails with WRONGSEC, unless what follows may be the client's way to
 * the right flavor, or to another export. The handle is then "barred". It has its export and entry
 * but no node, so nfs4_is_set() is false and no operation can reach the file.
 */
#pragma once

#include "nfs/v4/compound.h"

static inline bool nfs4_is_wrongsec(const struct nfs4_fh *file)
{
	return !nfs4_is_set(file) && file->object.entry;
}

/* Whether the present operation, having met the wrong flavor, must leave a barred handle. */
bool nfs4_bar_can_wait(const struct compound *c);

/* For an operation whose current or saved handle is not set. NFS_OK if it may run all the same. */
nfs4_status_t nfs4_check_unset(const struct compound *c, const struct nfs4_op *op);

/*
 * Finds @name in the directory @barred, or its parent if @name is NULL, provided that this
 * lies outside the export. Anything else, even a name that does not exist, is -EWRONGSEC with the
 * export's entry in @found.
 */
int nfs4_look_past_bar(struct compound *c, const struct nfs4_fh *barred, const char *name,
		       struct nfs4_fh *found);
