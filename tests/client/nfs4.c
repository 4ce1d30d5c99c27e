/* Building COMPOUNDs and reading their results. */
#include "tests/client/nfs4.h"

enum {
	PROCEDURE_COMPOUND = 1,
	USUAL_REPLY = 2048,
	DIRCOUNT = 8192,
	CHANGE_INFO_SIZE = 20,
	SHARE_WANT_NO_DELEGATION = 0x400,
	CLAIM_NULL = 0,
	CLAIM_PREVIOUS = 1,
	CLAIM_FH = 4,
	DELEGATE_NONE = 0,
	DELEGATE_NONE_EXT = 3,
	WHY_CONTENTION = 1,
	WHY_RESOURCE = 2,
};

struct call *v4_start(struct call *call, uint32_t minor)
{
	put_string(call_start(call, PROGRAM_NFS, 4, PROCEDURE_COMPOUND), "");
	put_u32(call, minor);
	call->compound.count_at = call->out.len;
	call->compound.operations = 0;
	put_u32(call, 0);
	call->reply_max = USUAL_REPLY;
	return call;
}

struct call *v4_op(struct call *call, enum v4_op op)
{
	patch_u32(call, call->compound.count_at, ++call->compound.operations);
	put_u32(call, op);
	return call;
}

struct call *v4_sequence(struct call *call, struct session *session, uint32_t slot, bool cache)
{
	v4_start(call, session->minor);
	if (session->minor == 0)
		return call;
	expect(slot < session->nslots, "the session has only %u slots", session->nslots);
	put_fixed(v4_op(call, OP_SEQUENCE), session->id, sizeof(session->id));
	put_u32(call, ++session->sequence[slot]);
	put_u32(call, slot);
	put_u32(call, session->nslots - 1);
	put_u32(call, cache);
	return call;
}

struct call *v4_put_fh(struct call *call, const struct fh *fh)
{
	v4_op(call, fh ? OP_PUTFH : OP_PUTROOTFH);
	if (fh)
		put_fh(call, fh);
	return call;
}

struct call *v4_begin(struct session *session, const struct fh *fh)
{
	return v4_put_fh(v4_sequence(call_scratch(session->client), session, session->slot, false),
			 fh);
}

void put_stateid(struct call *call, const struct stateid *stateid)
{
	static const struct stateid anonymous;

	stateid = stateid ?: &anonymous;
	put_u32(call, stateid->seqid);
	put_fixed(call, stateid->other, sizeof(stateid->other));
}

void put_bitmap(struct call *call, uint64_t attrs)
{
	put_u32(call, 2);
	put_u32(call, (uint32_t)attrs);
	put_u32(call, attrs >> 32);
}

size_t put_attrs_begin(struct call *call, uint64_t attrs)
{
	put_bitmap(call, attrs);
	put_u32(call, 0);
	return call->out.len;
}

void put_attrs_end(struct call *call, size_t begun)
{
	patch_u32(call, begun - sizeof(uint32_t), call->out.len - begun);
}

static void put_mode(struct call *call, uint32_t mode)
{
	size_t begun = put_attrs_begin(call, ATTR(MODE));

	put_u32(call, mode);
	put_attrs_end(call, begun);
}

void v4_put_read(struct call *call, const struct stateid *stateid, uint64_t offset, uint32_t count)
{
	put_stateid(v4_op(call, OP_READ), stateid);
	put_u64(call, offset);
	put_u32(call, count);
	/* Only the first READ gets a Write chunk. */
	if (call->result_max)
		call->reply_max += count;
	else
		call->result_max = count;
}

uint8_t *v4_put_write(struct call *call, const struct stateid *stateid, uint64_t offset,
		      uint32_t count, enum stability stability)
{
	put_stateid(v4_op(call, OP_WRITE), stateid);
	put_u64(call, offset);
	put_u32(call, stability);
	return put_payload(call, count);
}

void v4_put_readdir(struct call *call, uint64_t cookie, uint32_t count, uint64_t attrs)
{
	put_u64(v4_op(call, OP_READDIR), cookie);
	put_u64(call, 0);
	put_u32(call, MIN(count, DIRCOUNT));
	put_u32(call, count);
	put_bitmap(call, attrs);
	call->reply_max += count;
}

void v4_put_mkdir(struct call *call, const char *name)
{
	put_u32(v4_op(call, OP_CREATE), FT_DIR);
	put_string(call, name);
	put_mode(call, 0755);
}

void v4_put_open(struct call *call, struct v4_file *file, const char *name)
{
	put_u32(v4_op(call, OP_OPEN), file->open_seqid++);
	put_u32(call, (file->access ?: SHARE_BOTH) |
			      (file->session->minor ? SHARE_WANT_NO_DELEGATION : 0));
	put_u32(call, file->deny);
	put_u64(call, file->session->clientid);
	put_opaque(call, &file->owner, sizeof(file->owner));
	put_u32(call, file->create);
	if (file->create) {
		put_u32(call, CREATE_UNCHECKED);
		put_mode(call, 0644);
	}
	put_u32(call, file->reclaim ? CLAIM_PREVIOUS : name ? CLAIM_NULL : CLAIM_FH);
	if (file->reclaim)
		put_u32(call, DELEGATE_NONE);
	else if (name)
		put_string(call, name);
}

static void get_sequence(struct call *call)
{
	get_fixed(call, V4_ID_SIZE + 4 * sizeof(uint32_t));
	call->compound.status_flags = get_u32(call);
}

static bool has_no_results(uint32_t op)
{
	return op == OP_PUTFH || op == OP_PUTROOTFH || op == OP_SAVEFH || op == OP_RESTOREFH ||
	       op == OP_LOOKUP || op == OP_LOOKUPP;
}

uint32_t v4_next(struct call *call, enum v4_op op)
{
	for (;;) {
		uint32_t found, status;

		if (!call->compound.results) {
			expect(call->compound.status, "no result for operation %u", op);
			return call->compound.status;
		}
		call->compound.results--;
		found = get_u32(call);
		status = get_u32(call);
		if (status != ST_OK) {
			expect(status == call->compound.status && !call->compound.results,
			       "the COMPOUND did not end with the failure of operation %u", found);
			return status;
		}
		if (found == OP_SEQUENCE)
			get_sequence(call);
		if (found == op)
			return ST_OK;
		expect(found == OP_SEQUENCE || has_no_results(found),
		       "a result for operation %u in place of %u", found, op);
	}
}

uint32_t v4_first(struct call *call, enum v4_op op)
{
	call->compound.status = get_u32(call_finish(call));
	expect(get_opaque(call).len == 0, "the tag was not echoed");
	call->compound.results = get_u32(call);
	expect(call->compound.status || call->compound.results == call->compound.operations,
	       "%u results for %u operations", call->compound.results, call->compound.operations);
	return v4_next(call, op);
}

uint32_t v4_run(struct call *call, enum v4_op op)
{
	call_send(call);
	return v4_first(call, op);
}

void get_stateid(struct call *call, struct stateid *stateid)
{
	stateid->seqid = get_u32(call);
	get_copy(call, stateid->other, sizeof(stateid->other));
}

uint64_t get_bitmap(struct call *call)
{
	uint64_t attrs = 0;

	for (uint32_t i = 0, words = get_u32(call); i < words; i++) {
		uint64_t word = get_u32(call);

		attrs |= i < 2 ? word << 32 * i : 0;
	}
	return attrs;
}

size_t get_attrs_begin(struct call *call, uint64_t attrs)
{
	uint64_t found = get_bitmap(call);

	expect(found == attrs, "attributes %#jx came in place of %#jx", (uintmax_t)found,
	       (uintmax_t)attrs);
	return get_u32(call);
}

void get_change_info(struct call *call)
{
	get_fixed(call, CHANGE_INFO_SIZE);
}

void v4_get_open(struct call *call, struct v4_file *file)
{
	uint32_t delegation;

	get_stateid(call, &file->stateid);
	get_change_info(call);
	file->result_flags = get_u32(call);
	get_bitmap(call);
	delegation = get_u32(call);
	expect(delegation == DELEGATE_NONE || delegation == DELEGATE_NONE_EXT, "got a delegation");
	if (delegation == DELEGATE_NONE_EXT) {
		uint32_t why = get_u32(call);

		if (why == WHY_CONTENTION || why == WHY_RESOURCE)
			get_bool(call);
	}
}
