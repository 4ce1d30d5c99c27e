#include "tests/client/delegation.h"

enum {
	WANT_ANY = 0x300,
	WANT_OPEN_XOR_DELEGATION = 0x200000,
	CLAIM_NULL = 0,
	CLAIM_PREVIOUS = 1,
	CLAIM_FH = 4,
	CLAIM_DELEG_CUR_FH = 5,
	NO_DELEGATION_EXT = 3,
	WHY_CONTENTION = 1,
	WHY_RESOURCE = 2,
	LIMIT_SIZE = 1,
	FLAVOR_AT = 6 * sizeof(uint32_t), /* in an RPC call */
};

/* Encodes OPEN as far as its claim. */
static struct call *begin_open(struct v4_file *file, const struct fh *fh, uint32_t want)
{
	static uint64_t owners = UINT64_C(1) << 32;
	struct call *call = v4_op(v4_begin(file->session, fh), OP_OPEN);

	file->owner = file->owner ?: ++owners;
	put_u32(call, 0);
	put_u32(call, (file->access ?: SHARE_BOTH) | want);
	put_u32(call, file->deny);
	put_u64(call, file->session->clientid);
	put_opaque(call, &file->owner, sizeof(file->owner));
	put_u32(call, file->create);
	if (file->create) {
		size_t begun;

		put_u32(call, CREATE_UNCHECKED);
		begun = put_attrs_begin(call, ATTR(MODE));
		put_u32(call, 0644);
		put_attrs_end(call, begun);
	}
	return call;
}

static void get_delegation(struct call *call, struct delegation *held)
{
	uint32_t type = get_u32(call);

	held->type = type == NO_DELEGATION_EXT ? NO_DELEGATION : type;
	if (type == NO_DELEGATION_EXT) {
		uint32_t why = get_u32(call);

		if (why == WHY_CONTENTION || why == WHY_RESOURCE)
			get_bool(call);
	}
	if (held->type == NO_DELEGATION)
		return;
	get_stateid(call, &held->stateid);
	held->recalled = get_bool(call);
	if (type == WRITE_DELEGATION)
		expect(get_u32(call) == LIMIT_SIZE && get_u64(call) == 0,
		       "the client may keep data past a close");
	get_u64(call); /* the type and flags of the entry */
	expect(get_u32(call) == 0, "the delegation allows access without a check");
	get_opaque(call);
}

uint32_t v4_open_delegated(struct session *session, const struct fh *fh, const char *name,
			   struct delegation *held)
{
	struct v4_file *file = &held->file;
	struct call *call;
	uint32_t status;

	file->session = session;
	call = begin_open(file, fh, WANT_ANY | (held->without_open ? WANT_OPEN_XOR_DELEGATION : 0));
	put_u32(call, file->reclaim ? CLAIM_PREVIOUS : name ? CLAIM_NULL : CLAIM_FH);
	if (file->reclaim)
		put_u32(call, held->type);
	else if (name)
		put_string(call, name);
	status = v4_run(v4_op(call, OP_GETFH), OP_OPEN);
	if (status != ST_OK)
		return status;
	held->granted_by_sequence = session->sequence[session->slot];
	get_stateid(call, &file->stateid);
	get_change_info(call);
	file->result_flags = get_u32(call);
	get_bitmap(call);
	get_delegation(call, held);
	expect(v4_next(call, OP_GETFH) == ST_OK, "GETFH failed");
	get_fh(call, &file->fh);
	return ST_OK;
}

uint32_t v4_claim_open(const struct delegation *held, struct v4_file *file)
{
	struct call *call;
	uint32_t status;

	file->session = held->file.session;
	file->fh = held->file.fh;
	call = begin_open(file, &file->fh, 0);
	put_u32(call, CLAIM_DELEG_CUR_FH);
	put_stateid(call, &held->stateid);
	status = v4_run(call, OP_OPEN);
	if (status == ST_OK)
		v4_get_open(call, file);
	return status;
}

bool v4_delegate_directory(struct session *session, const struct fh *dir, struct delegation *held)
{
	struct call *call = v4_op(v4_begin(session, dir), (enum v4_op)OP_GET_DIR_DELEGATION);

	*held = (struct delegation){ .file = { .session = session, .fh = *dir } };
	for (int i = 0; i < 10; i++)
		put_u32(call, 0); /* no signal, notifications, delays or attributes */
	expect(v4_run(call, (enum v4_op)OP_GET_DIR_DELEGATION) == ST_OK, "a refusal by an error");
	if (get_bool(call))
		return false;
	held->type = READ_DELEGATION;
	get_u64(call);
	get_stateid(call, &held->stateid);
	for (int i = 0; i < 3; i++)
		expect(get_bitmap(call) == 0, "notifications were promised");
	get_end(call);
	return true;
}

uint32_t v4_return_delegation(const struct delegation *held)
{
	struct call *call = v4_begin(held->file.session, &held->file.fh);

	put_stateid(v4_op(call, (enum v4_op)OP_DELEGRETURN), &held->stateid);
	return v4_run(call, (enum v4_op)OP_DELEGRETURN);
}

uint32_t v4_test_stateid(struct session *session, const struct stateid *stateid)
{
	struct call *call = v4_op(v4_begin(session, NULL), (enum v4_op)OP_TEST_STATEID);

	put_u32(call, 1);
	put_stateid(call, stateid);
	expect(v4_run(call, (enum v4_op)OP_TEST_STATEID) == ST_OK && get_u32(call) == 1,
	       "TEST_STATEID failed");
	return get_u32(call);
}

uint32_t v4_free_stateid(struct session *session, const struct stateid *stateid)
{
	struct call *call = v4_op(v4_begin(session, NULL), OP_FREE_STATEID);

	put_stateid(call, stateid);
	return v4_run(call, OP_FREE_STATEID);
}

static void get_sequence(struct delegation_callback *callback)
{
	struct call *call = callback->call;

	get_opaque(call);
	get_fixed(call, 3 * sizeof(uint32_t)); /* the minor version, the ident and the count */
	expect(get_u32(call) == CB_SEQUENCE, "a callback without CB_SEQUENCE");
	get_fixed(call, V4_ID_SIZE);
	callback->sequence = get_u32(call);
	get_fixed(call, 3 * sizeof(uint32_t)); /* the slot, the highest, and whether to cache */
	if (!get_bool(call))
		return;
	get_fixed(call, V4_ID_SIZE + sizeof(uint32_t));
	callback->referring_sequence = get_u32(call);
	get_u32(call);
}

struct delegation_callback v4_receive_callback(const struct delegation *held, uint32_t op)
{
	struct call *call = client_receive_callback(held->file.session->client, PATIENCE_MS);
	struct delegation_callback callback = { .call = call, .op = op };
	struct stateid stateid;
	struct fh fh;

	expect(call, "callback %u did not come", op);
	callback.flavor = call->in.data[FLAVOR_AT + 3];
	get_sequence(&callback);
	expect(get_u32(call) == op, "not callback operation %u", op);
	if (op == CB_RECALL) {
		get_stateid(call, &stateid);
		expect(memcmp(&stateid, &held->stateid, sizeof(stateid)) == 0,
		       "another delegation was recalled");
		get_bool(call);
	}
	get_fh(call, &fh);
	expect(fh_equal(&fh, &held->file.fh), "a callback for another file");
	return callback;
}

void v4_begin_answer(const struct delegation *held, const struct delegation_callback *callback,
		     uint32_t status)
{
	const uint32_t rest[] = { callback->sequence, 0, 0, 0, callback->op, status };
	struct call *call = callback->call;

	call_accept(call);
	put_u32(call, status);
	put_string(call, "");
	put_u32(call, 2);
	put_u32(call, CB_SEQUENCE);
	put_u32(call, ST_OK);
	put_fixed(call, held->file.session->id, V4_ID_SIZE);
	for (size_t i = 0; i < ARRAY_SIZE(rest); i++)
		put_u32(call, rest[i]);
}

void v4_send_answer(const struct delegation_callback *callback)
{
	struct client *client = callback->call->client;

	call_send(callback->call);
	expect(client_flush(client, PATIENCE_MS), "cannot answer a callback");
}

void v4_await_recall(const struct delegation *held)
{
	struct delegation_callback callback = v4_receive_callback(held, CB_RECALL);

	v4_begin_answer(held, &callback, ST_OK);
	v4_send_answer(&callback);
}
