/* Stateids on the wire, and the checks on them: RFC 7530, 9.1.4 and RFC 8881, 8.2. */
#pragma once

#include "nfs/v4/state/state.h"

enum {
	NFS4_STATEID_SIZE = 16
};

#define NFS4_STID_OPEN_OR_LOCK (NFS4_STID_OPEN | NFS4_STID_LOCK)
#define NFS4_STID_FOR_IO       (NFS4_STID_OPEN_OR_LOCK | NFS4_STID_DELEGATION)

struct nfs4_stateid nfs4_get_stateid(struct xdr_in *in);
void nfs4_put_stateid(struct xdr_out *out, const struct nfs4_stateid *stateid);

static inline struct nfs4_stateid nfs4_stateid_of(const struct nfs4_stid *stid)
{
	return (struct nfs4_stateid){ stid->seqid, stid->client->id, stid->id };
}

/* Whether the caller is @maker, or the principal that speaks for the whole client. */
static inline bool nfs4_caller_answers_for(const struct compound *c,
					   const struct nfs4_principal *maker)
{
	return nfs4_caller_is(c, maker) || nfs4_same_principal(c, c->client);
}

/* The next four need the client's mutex. */

/* Advances the seqid of @stid, encodes its stateid, and makes that the current one. */
void nfs4_put_new_stateid(struct compound *c, struct nfs4_stid *stid);

/* Whether @stid, which may be NULL, is of @types, up to date, and of @file if that is given. */
nfs4_status_t nfs4_check_stid(const struct compound *c, const struct nfs4_fh *file,
			      struct nfs4_stid *stid, enum nfs4_stid_type types,
			      const struct nfs4_stateid *stateid);

/* Finds the state of the current file, takes its owner's @seqid in 4.0, and checks it. */
nfs4_status_t nfs4_take_stid(struct compound *c, const struct nfs4_stateid *stateid, uint32_t seqid,
			     enum nfs4_stid_type type, struct nfs4_stid **stid);

/* Whether @file's caller is the one whose permission for @access was checked at OPEN. */
bool nfs4_was_opened_by(const struct nfs4_open *open, const struct nfs4_fh *file,
			enum nfs4_share access);

/* The rest are called under no mutex. */

/*
 * Checks the arguments so far, replaces the special "current stateid" by @file's, and makes the
 * stateid's client that of the compound.
 */
nfs4_status_t nfs4_enter_stateid(struct compound *c, const struct nfs4_fh *file,
				 struct nfs4_stateid *stateid);

/* As nfs4_enter_stateid() on the current file, and checks that the caller may give the state up. */
nfs4_status_t nfs4_enter_stateid_to_release(struct compound *c, struct nfs4_stateid *stateid);

/* 0 if the caller could read or write the current file, or else a negative errno. */
int nfs4_check_some_access(const struct compound *c);

/* For an OPEN under a delegation. Sets *@checked to the access that this user has been allowed. */
nfs4_status_t nfs4_check_delegation(struct compound *c, const struct nfs4_fh *file,
				    const struct nfs4_stateid *stateid, uint32_t *checked);

/* Sets *@opened if this user's permission was checked at OPEN. */
nfs4_status_t nfs4_check_io_stateid(struct compound *c, const struct nfs4_fh *file,
				    const struct nfs4_stateid *stateid, enum nfs4_share access,
				    bool *opened);

/* Everything that must hold before I/O: the arguments so far, the type, stateid and permission. */
nfs4_status_t nfs4_begin_io(struct compound *c, const struct nfs4_fh *file,
			    const struct nfs4_stateid *stateid, enum nfs4_share access,
			    struct fs_attr *attr);
