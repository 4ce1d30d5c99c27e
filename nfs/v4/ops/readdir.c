/* READDIR: RFC 7530, 16.24. As in version 3, cookies outlast changes, so the verifier is zero. */
#include "nfs/v4/attr/attr.h"
#include "nfs/v4/ops/ops.h"
#include "nfs/v4/pseudo.h"

enum {
	FIRST_COOKIE = 3, /* 0 is the start; 1 and 2 are reserved */
	MAX_RESULT = 256 * KiB,
	VERIFIER_SIZE = 8,
	LIST_END_SIZE = 2 * XDR_UNIT,
	MAX_ENTRY_HEAD = 512,
	FULL = NFS4_REPLAYED + 1, /* a status: this entry does not fit */

	/* Each wait starts the listing again, so after this many it ends where it had got to. */
	MAX_WAITS = 16,
};

struct listing {
	struct compound *c;
	nfs4_attrs_t wanted;
	size_t limit;  /* the offset in the reply that the listing may not pass */
	size_t enough; /* the offset from which no further entry is begun */
};

/* Encodes an entry, or its error @err, or nothing if it has vanished. */
static nfs4_status_t put_entry(const struct listing *listing, const struct fs_dirent *entry,
			       const struct nfs4_subject *subject, int err)
{
	struct xdr_out *out = listing->c->out;
	size_t start = out->len;
	nfs4_status_t status = NFS_OK;

	if (err == -ENOENT || err == -ESTALE)
		return NFS_OK;
	if (err == -EPARKED || err == -EAGAIN || (err && !(listing->wanted & ATTR(RDATTR_ERROR))))
		return nfs4_status(err);
	if (start >= listing->enough)
		return FULL;

	xdr_put_bool(out, true);
	xdr_put_u64(out, entry->cookie);
	xdr_put_string(out, entry->name);
	if (err) {
		nfs4_put_bitmap(out, ATTR(RDATTR_ERROR));
		xdr_put_u32(out, XDR_UNIT);
		xdr_put_u32(out, nfs4_status(err));
	} else {
		status = nfs4_put_attrs(listing->c, subject, listing->wanted);
	}
	if (!status && (out->overflow || out->len + LIST_END_SIZE > listing->limit))
		status = FULL;
	if (status)
		xdr_truncate(out, start);
	return status;
}

/* Encodes an entry that had to be looked up, with the result @err, and clears @child. */
static nfs4_status_t put_found(const struct listing *listing, const struct fs_dirent *entry,
			       struct nfs4_fh *child, int err)
{
	struct nfs4_subject subject;
	nfs4_status_t status;

	if (!err)
		err = nfs4_describe(listing->c, child, &subject);
	if (child->object.form != FS_FORM_KERNEL)
		subject.mounted_on = entry->ino;
	status = put_entry(listing, entry, &subject, err);
	nfs4_fh_clear(child);
	return status;
}

/* A referral must be reported even to a client that asks for nothing but names. */
static bool may_be_absent(struct compound *c, const struct fs_dirent *entry)
{
	const struct nfs_export_set *exports = nfs_export_set_of(c->req);

	return exports->has_referrals && nfs_pseudo_named(exports, slice_from_string(entry->name));
}

static nfs4_status_t put_real_entry(const struct listing *listing, struct fs_dir *dir,
				    const struct fs_dirent *entry)
{
	struct compound *c = listing->c;
	struct nfs4_subject subject;
	struct nfs4_fh child;
	int err = 0;

	subject.object = &c->current.object;
	subject.mounted_on = entry->ino;
	subject.attr.stx.stx_mask = 0;
	subject.attr.stx.stx_mode = 0;
	if (listing->wanted & ~(ATTR(RDATTR_ERROR) | ATTR(MOUNTED_ON_FILEID)) ||
	    may_be_absent(c, entry))
		err = fs_dir_describe(dir, entry, &subject.attr,
				      listing->wanted & ATTR(FILEHANDLE) ? &subject.handle : NULL);

	/* A mount point, a nested export and an ACL each need the object itself. */
	if (err == -EXDEV || listing->wanted & ATTR(ACL) ||
	    (!err && S_ISDIR(subject.attr.stx.stx_mode) &&
	     nfs_pseudo_named(nfs_export_set_of(c->req), slice_from_string(entry->name))))
		return put_found(listing, entry, &child,
				 nfs4_find_child(c, &c->current, entry->name, &child));
	return put_entry(listing, entry, &subject, err);
}

static nfs4_status_t list_real(const struct listing *listing, uint64_t cookie)
{
	const struct nfs_object *object = &listing->c->current.object;
	nfs4_status_t status = NFS_OK;
	struct fs_dirent entry;
	struct fs_dir dir;
	int more = fs_dir_open(&dir, &object->caller, object->node, cookie);

	if (more)
		return nfs4_status(more);
	while (!status && (more = fs_dir_next(&dir, &entry)) > 0) {
		if (!fs_name_is_dots(entry.name))
			status = put_real_entry(listing, &dir, &entry);
	}
	fs_dir_close(&dir);
	return status ?: nfs4_status(more);
}

static nfs4_status_t list_pseudo(const struct listing *listing, uint64_t after)
{
	const struct nfs_pseudo_node *pseudo = listing->c->current.pseudo->first_child;
	nfs4_status_t status = NFS_OK;

	for (uint64_t cookie = FIRST_COOKIE; pseudo && !status;
	     pseudo = pseudo->next_sibling, cookie++) {
		struct nfs4_fh child;
		struct fs_name name;
		struct fs_dirent entry = { name.text, nfs4_pseudo_fileid(pseudo), cookie };

		if (cookie > after && fs_name_make(&name, pseudo->name) == 0)
			status = put_found(listing, &entry, &child,
					   nfs4_pseudo_enter(listing->c, pseudo, &child));
	}
	return status;
}

nfs4_status_t nfs4_readdir(struct compound *c)
{
	uint64_t cookie = xdr_get_u64(c->in);
	struct listing listing = { .c = c };
	size_t size, room = nfs4_reply_room(c), first;
	nfs4_status_t status;

	xdr_get_u64(c->in); /* the verifier */
	xdr_get_u32(c->in); /* dircount, a hint */
	size = xdr_get_u32(c->in);
	listing.wanted = nfs4_get_bitmap(c->in);
	if (c->in->bad)
		return NFS4ERR_BADXDR;
	if (listing.wanted & NFS4_ATTRS_WRITE_ONLY)
		return NFSERR_INVAL;
	if (cookie > 0 && cookie < FIRST_COOKIE)
		return NFSERR_BAD_COOKIE;
	if (size < VERIFIER_SIZE + LIST_END_SIZE)
		return NFSERR_TOOSMALL;

	size = MIN(MIN(size, MAX_RESULT), room - MIN(nfs4_room_for_rest(c), room / 2));
	status = nfs4_status(rpc_reply_reserve(c->req, size + MAX_ENTRY_HEAD));
	if (status)
		return status;
	listing.limit = c->out->len + size;
	xdr_put_u64(c->out, 0);
	first = c->out->len;
	listing.enough =
		c->listing_waits >= MAX_WAITS && c->listed_to > first ? c->listed_to : SIZE_MAX;
	status = nfs4_is_pseudo(&c->current) ? list_pseudo(&listing, cookie)
					     : list_real(&listing, cookie);
	c->listing_waits = status == NFS4_DEFER ? c->listing_waits + 1 : 0;
	c->listed_to = c->out->len;
	if (status == FULL && c->out->len == first)
		return NFSERR_TOOSMALL;
	if (status && status != FULL)
		return status;
	xdr_put_bool(c->out, false);
	xdr_put_bool(c->out, status != FULL);
	return NFS_OK;
}
