#include "nfs/v4/wrongsec.h"

#include "nfs/v4/attr/attr.h"
#include "nfs/v4/state/protection.h"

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

/* Linux asks for attributes beside a CLOSE. They are withheld, but that must not stop the CLOSE. */
static bool is_getattr_for_release(const struct compound *c, uint32_t opcode)
{
	return opcode == OP_GETATTR && nfs4_must_allow(c, OP_CLOSE);
}

bool nfs4_machine_release_follows(const struct compound *c)
{
	struct xdr_in ahead = *c->in;

	if (!c->session || !c->client->protection.must_allow)
		return false;
	for (uint32_t index = c->index + 1; index < c->count; index++) {
		uint32_t next = xdr_get_u32(&ahead);

		if (!is_getattr_for_release(c, next))
			return nfs4_must_allow(c, next);
		nfs4_get_bitmap(&ahead);
	}
	return false;
}

/* In 4.0 it cannot wait for OPEN, whose owner would lose count of its seqid if OPEN failed so. */
bool nfs4_wrongsec_can_wait(const struct compound *c)
{
	struct xdr_in ahead = *c->in;

	if (!puts_handle(c->opcode))
		return false;
	if (nfs4_machine_release_follows(c))
		return true;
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
		if (nfs4_must_allow(c, c->opcode) || is_getattr_for_release(c, c->opcode))
			return NFS_OK;
		return runs_despite_wrongsec(c->opcode) ? NFS_OK : NFS4ERR_WRONGSEC;
	}
	/* 2.6.3.1.2: the two are in different exports, and perhaps no flavor suits both. */
	return nfs4_is_wrongsec(&c->saved) ? NFSERR_XDEV : NFS4ERR_NOFILEHANDLE;
}

int nfs4_look_past_wrongsec(struct compound *c, const struct nfs4_fh *wrongsec, const char *name,
			    struct nfs4_fh *found)
{
	struct nfs4_fh dir = *wrongsec;
	int err = nfs_resolve_wrongsec(c->req, dir.wrongsec_handle, &dir.object);

	dir.kind = NFS4_FH_REAL;
	*found = (struct nfs4_fh){ 0 };
	if (!err)
		err = name ? nfs4_find_child(c, &dir, name, found)
			   : nfs4_find_parent(c, &dir, found);
	nfs4_fh_clear(&dir);
	if (err == -EPARKED || err == -EAGAIN || nfs4_is_pseudo(found) ||
	    (found->object.exp && found->object.exp != wrongsec->object.exp))
		return err;
	nfs4_fh_clear(found);
	*found = *wrongsec;
	return -EWRONGSEC;
}

static nfs4_status_t put_no_attrs(struct compound *c)
{
	nfs4_get_bitmap(c->in);
	nfs4_put_bitmap(c->out, 0);
	xdr_put_u32(c->out, 0);
	return c->in->bad ? NFS4ERR_BADXDR : NFS_OK;
}

/* An operation that releases state has the node for as long as it runs, and no other does. */
nfs4_status_t nfs4_run_despite_wrongsec(struct compound *c, const struct nfs4_op *op)
{
	struct nfs4_fh *file = &c->current;
	nfs4_status_t status;

	if (c->opcode == OP_GETATTR)
		return put_no_attrs(c);
	if (!nfs4_must_allow(c, c->opcode))
		return op->run(c);
	status = nfs4_status(nfs_resolve_wrongsec(c->req, file->wrongsec_handle, &file->object))
			 ?: op->run(c);
	nfs_object_put(&file->object);
	return status;
}
