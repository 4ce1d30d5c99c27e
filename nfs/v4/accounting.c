#include "nfs/v4/accounting.h"

#include "nfs/common/limits.h"
#include "nfs/fs/delegation.h"
#include "nfs/v4/attr/attr.h"

enum {
	FREE_ATTRIBUTE_OPS = 2 /* after each piece of work; an OPEN has ACCESS and GETATTR */
};

enum op_class {
	WORK,
	FRAMING,
	ATTRIBUTES,
	STATE, /* Holding it would make other clients wait for what this one gives up. */
};

static const uint8_t classes[OP_REMOVEXATTR + 1] = {
	[OP_SEQUENCE] = FRAMING,     [OP_PUTFH] = FRAMING,	  [OP_PUTROOTFH] = FRAMING,
	[OP_PUTPUBFH] = FRAMING,     [OP_GETFH] = FRAMING,	  [OP_SAVEFH] = FRAMING,
	[OP_RESTOREFH] = FRAMING,    [OP_GETATTR] = ATTRIBUTES,	  [OP_ACCESS] = ATTRIBUTES,
	[OP_VERIFY] = ATTRIBUTES,    [OP_NVERIFY] = ATTRIBUTES,	  [OP_CLOSE] = STATE,
	[OP_OPEN_CONFIRM] = STATE,   [OP_OPEN_DOWNGRADE] = STATE, [OP_LOCK] = STATE,
	[OP_LOCKT] = STATE,	     [OP_LOCKU] = STATE,	  [OP_DELEGRETURN] = STATE,
	[OP_OFFLOAD_CANCEL] = STATE,
};

/* Linux asks for a file's attributes just before it closes it or returns its delegation. */
static bool precedes_release(const struct compound *c)
{
	struct xdr_in rest = *c->in;
	uint32_t next;

	if (c->opcode != OP_GETATTR || nfs4_is_last_op(c))
		return false;
	nfs4_get_bitmap(&rest);
	next = xdr_get_u32(&rest);
	return next == OP_CLOSE || next == OP_DELEGRETURN;
}

/* Whether this is an OPEN of what the client has already: RFC 8881, 18.16.3. */
static bool claims_own_state(const struct compound *c)
{
	enum {
		PREVIOUS = 1,
		DELEGATE_CUR = 2,
		DELEG_CUR_FH = 5
	};
	uint32_t claim;
	struct xdr_in rest = *c->in;

	if (c->opcode != OP_OPEN)
		return false;
	xdr_get_fixed(&rest, 3 * XDR_UNIT + sizeof(uint64_t)); /* up to the owner's name */
	xdr_get_opaque(&rest, NFS4_OPAQUE_MAX);
	if (xdr_get_bool(&rest))
		return false; /* it creates */
	claim = xdr_get_u32(&rest);
	return claim == PREVIOUS || claim == DELEGATE_CUR || claim == DELEG_CUR_FH;
}

static bool is_exempt(const struct compound *c)
{
	return precedes_release(c) || claims_own_state(c) ||
	       fs_is_being_recalled(c->current.object.node);
}

/* The call is named after its last piece of work, or failing that after what else it does. */
static void begin_operation(struct compound *c, const struct nfs4_op *op)
{
	enum op_class class = classes[c->opcode];
	bool is_free = class == ATTRIBUTES && c->free_attribute_ops > 0;

	c->accounted = c->index + 1;
	c->req->rate = is_free || class == STATE || class == FRAMING ? RATE_EXEMPT
								     : (struct rate_progress){ 0 };
	c->req->rate.patient = c->has_changed;
	c->has_changed |= (op->flags & NFS4_CHANGES) != 0;
	if (is_free)
		c->free_attribute_ops--;
	else if (class != FRAMING)
		c->free_attribute_ops = FREE_ATTRIBUTE_OPS;

	if (class == FRAMING ? c->is_named : is_free)
		return;
	ACTIVITY_NOTE(c->req, operation, op->name);
	c->is_named = class != FRAMING;
	if (c->is_named && c->current.object.node)
		nfs_note_file(c->req, &c->current.object);
}

int nfs4_account(struct compound *c, const struct nfs4_op *op)
{
	const struct nfs_object *file = &c->current.object;

	if (c->accounted <= c->index)
		begin_operation(c, op);
	if (!(op->flags & NFS4_NEEDS_FILE) || !file->node || !nfs_may_be_limited(file))
		return 0;
	if (is_exempt(c))
		c->req->rate = RATE_EXEMPT;
	return nfs_limit_operation(c->req, file);
}
