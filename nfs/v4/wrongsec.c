#include "nfs/v4/wrongsec.h"

static bool puts_handle(uint32_t opcode)
{
	return opcode == OP_PUTFH || opcode == OP_PUTROOTFH || opcode == OP_PUTPUBFH ||
	       opcode == OP_RESTOREFH;
}

static bool runs_despite_wrongsec(uint32_t opcode)
{
	return opcode == OP_LOOKUP || opcode == OP_LOOKUPP || opcode == OP_SECINFO ||
	       opcode == OP_SECINFO_NO_NAME || opcode == OP_SAVEFH;
}

/* Not for the OPEN of 4.0, whose owner would lose count of its seqid if OPEN were the one to fail.
 */
bool nfs4_bar_can_wait(const struct compound *c)
{
	struct xdr_in ahead = *c->in;

	if (!puts_handle(c->opcode))
		return false;
	for (uint32_t index = c->index + 1; index < c->count; index++) {
		uint32_t next = xdr_get_u32(&ahead);

		if (next != OP_SAVEFH)
			return puts_handle(next) || runs_despite_wrongsec(next) ||
			       (next == OP_OPEN && c->minor > 0);
	}
	return true;
}

nfs4_status_t nfs4_check_unset(const struct compound *c, const struct nfs4_op *op)
{
	if (op->flags & NFS4_NEEDS_FILE && !nfs4_is_set(&c->current)) {
		if (!nfs4_is_wrongsec(&c->current))
			return NFS4ERR_NOFILEHANDLE;
		return runs_despite_wrongsec(c->opcode) ? NFS_OK : NFS4ERR_WRONGSEC;
	}
	/* 2.6.3.1.2: the two are in different exports, and perhaps no flavor suits both. */
	return nfs4_is_wrongsec(&c->saved) ? NFSERR_XDEV : NFS4ERR_NOFILEHANDLE;
}

int nfs4_look_past_bar(struct compound *c, const struct nfs4_fh *barred, const char *name,
		       struct nfs4_fh *found)
{
	struct nfs4_fh dir = *barred;
	int err = nfs_resolve_wrongsec(c->req, dir.wrongsec_handle, &dir.object);

	*found = (struct nfs4_fh){ 0 };
	if (!err)
		err = name ? nfs4_find_child(c, &dir, name, found)
			   : nfs4_find_parent(c, &dir, found);
	nfs4_fh_clear(&dir);
	if (err == -EPARKED || err == -EAGAIN || found->pseudo ||
	    (found->object.exp && found->object.exp != barred->object.exp))
		return err;
	nfs4_fh_clear(found);
	*found = *barred;
	return -EWRONGSEC;
}
