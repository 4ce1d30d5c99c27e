/* NFSv4 client ids, sessions, opens, locks and callbacks. */
#include <stdio.h>

#include "tests/client/nfs4.h"

enum {
	BOOT_VERIFIER = 1,
	SESSION_BACKCHANNEL = 2,
	BIND_BACK_OR_BOTH = 7,
	OPEN_RESULT_CONFIRM = 2,
	MESSAGE_OVERHEAD = 1024,
	CACHED_REPLY = 2048,
	MAX_OPERATIONS = 16,
	CALLBACK_SIZE = 4096,
};

static struct call *start_alone(struct session *session, enum v4_op op)
{
	return v4_op(v4_start(call_scratch(session->client), session->minor), op);
}

static uint32_t set_client_id(struct session *session)
{
	struct call *call = start_alone(session, OP_SETCLIENTID);
	uint64_t confirmation;
	uint32_t status;

	put_u64(call, BOOT_VERIFIER);
	put_string(call, session->owner);
	put_u32(call, 0); /* no callback program, netid, address or ident */
	put_string(call, "");
	put_string(call, "");
	put_u32(call, 0);
	status = v4_run(call, OP_SETCLIENTID);
	if (status != ST_OK)
		return status;
	session->clientid = get_u64(call);
	confirmation = get_u64(call);

	put_u64(start_alone(session, OP_SETCLIENTID_CONFIRM), session->clientid);
	put_u64(call, confirmation);
	return v4_run(call, OP_SETCLIENTID_CONFIRM);
}

static void put_channel(struct call *call, uint32_t size, uint32_t cached, uint32_t operations,
			uint32_t slots)
{
	const uint32_t words[] = { 0, size, size, cached, operations, slots, 0 };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		put_u32(call, words[i]);
}

uint32_t v4_create_session(struct session *session, uint32_t sequence, uint32_t callback_flavor)
{
	struct call *call = start_alone(session, OP_CREATE_SESSION);
	uint32_t status;

	put_u64(call, session->clientid);
	put_u32(call, sequence);
	put_u32(call, SESSION_BACKCHANNEL);
	put_channel(call, 1 * MiB + MESSAGE_OVERHEAD, CACHED_REPLY, MAX_OPERATIONS, V4_SLOTS);
	put_channel(call, CALLBACK_SIZE, 0, 2, 1);
	put_u32(call, V4_CALLBACK_PROGRAM);
	put_u32(call, 1);
	put_u32(call, callback_flavor);
	if (callback_flavor == RPCSEC_GSS) {
		put_u32(call, 1); /* the service, and the handles of both sides */
		put_string(call, "fore");
		put_string(call, "back");
	}
	status = v4_run(call, OP_CREATE_SESSION);
	if (status != ST_OK)
		return status;
	get_copy(call, session->id, sizeof(session->id));
	get_fixed(call, 7 * sizeof(uint32_t)); /* up to the fore channel's slots */
	session->nslots = get_u32(call);
	expect(session->nslots && session->nslots <= V4_SLOTS, "%u slots", session->nslots);
	return ST_OK;
}

uint32_t v4_try_login(struct session *session, struct client *client, uint32_t minor,
		      const char *owner)
{
	struct session fresh = { .client = client, .minor = minor };
	struct call *call;
	uint32_t status;

	snprintf(fresh.owner, sizeof(fresh.owner), "%s", owner);
	*session = fresh;
	if (minor == 0)
		return set_client_id(session);
	call = start_alone(session, OP_EXCHANGE_ID);
	put_u64(call, BOOT_VERIFIER);
	put_string(call, session->owner);
	for (int i = 0; i < 3; i++)
		put_u32(call, 0); /* no flags, state protection or implementation id */
	status = v4_run(call, OP_EXCHANGE_ID);
	if (status != ST_OK)
		return status;
	session->clientid = get_u64(call);
	return v4_create_session(session, get_u32(call), AUTH_NONE);
}

uint32_t v4_reclaim_complete(struct session *session)
{
	struct call *call =
		v4_sequence(call_scratch(session->client), session, session->slot, false);

	put_u32(v4_op(call, OP_RECLAIM_COMPLETE), false);
	return v4_run(call, OP_RECLAIM_COMPLETE);
}

void v4_login(struct session *session, struct client *client, uint32_t minor, const char *owner)
{
	uint32_t status = v4_try_login(session, client, minor, owner);

	if (status == ST_OK && minor > 0)
		status = v4_reclaim_complete(session);
	expect(status == ST_OK, "%s cannot log in: status %u", owner, status);
}

uint32_t v4_renew(struct session *session)
{
	struct call *call =
		v4_sequence(call_scratch(session->client), session, session->slot, false);

	if (session->minor > 0)
		return v4_run(call, OP_SEQUENCE);
	put_u64(v4_op(call, OP_RENEW), session->clientid);
	return v4_run(call, OP_RENEW);
}

uint32_t v4_bind(struct session *session)
{
	struct call *call = start_alone(session, OP_BIND_CONN_TO_SESSION);

	put_fixed(call, session->id, sizeof(session->id));
	put_u32(call, BIND_BACK_OR_BOTH);
	put_u32(call, false);
	return v4_run(call, OP_BIND_CONN_TO_SESSION);
}

uint32_t v4_logout(struct session *session)
{
	struct call *call = start_alone(session, OP_DESTROY_SESSION);
	uint32_t status;

	put_fixed(call, session->id, sizeof(session->id));
	status = v4_run(call, OP_DESTROY_SESSION);
	if (status != ST_OK)
		return status;
	put_u64(start_alone(session, OP_DESTROY_CLIENTID), session->clientid);
	return v4_run(call, OP_DESTROY_CLIENTID);
}

uint32_t v4_walk(struct session *session, const struct fh *dir, const char *path, struct fh *found)
{
	struct text copy = text("%s", path);
	struct fh at;

	for (char *rest = copy.s, *name; (name = strsep(&rest, "/")); dir = &at) {
		struct call *call = v4_begin(session, dir);
		uint32_t status;

		if (strcmp(name, "..") == 0)
			v4_op(call, OP_LOOKUPP);
		else if (*name)
			put_string(v4_op(call, OP_LOOKUP), name);
		status = v4_run(v4_op(call, OP_GETFH), OP_GETFH);
		if (status != ST_OK)
			return status;
		get_fh(call, &at);
	}
	if (found)
		*found = at;
	return ST_OK;
}

static uint32_t run_for_stateid(struct call *call, enum v4_op op, struct stateid *stateid)
{
	uint32_t status = v4_run(call, op);

	if (status == ST_OK) {
		get_stateid(call, stateid);
		get_end(call);
	}
	return status;
}

uint32_t v4_open(struct session *session, const struct fh *fh, const char *name,
		 struct v4_file *file)
{
	static atomic_ullong owners;
	struct call *call = v4_begin(session, fh);
	uint32_t status;

	file->session = session;
	file->owner = file->owner ?: ++owners;
	file->has_lock_stateid = false;
	v4_put_open(call, file, name);
	status = v4_run(v4_op(call, OP_GETFH), OP_OPEN);
	if (status != ST_OK)
		return status;
	v4_get_open(call, file);
	expect(v4_next(call, OP_GETFH) == ST_OK, "GETFH failed");
	get_fh(call, &file->fh);
	if (!(file->result_flags & OPEN_RESULT_CONFIRM))
		return ST_OK;
	put_stateid(v4_op(v4_begin(session, &file->fh), OP_OPEN_CONFIRM), &file->stateid);
	put_u32(call, file->open_seqid++);
	return run_for_stateid(call, OP_OPEN_CONFIRM, &file->stateid);
}

static struct call *begin_on(struct v4_file *file, enum v4_op op)
{
	return v4_op(v4_begin(file->session, &file->fh), op);
}

uint32_t v4_close(struct v4_file *file)
{
	struct call *call = begin_on(file, OP_CLOSE);
	struct stateid useless;

	put_u32(call, file->open_seqid++);
	put_stateid(call, &file->stateid);
	return run_for_stateid(call, OP_CLOSE, &useless);
}

uint32_t v4_write(struct v4_file *file, uint64_t offset, struct slice bytes)
{
	struct call *call = v4_begin(file->session, &file->fh);
	uint32_t status;

	memcpy(v4_put_write(call, &file->stateid, offset, bytes.len, WRITE_UNSTABLE), bytes.data,
	       bytes.len);
	status = v4_run(call, OP_WRITE);
	expect(status != ST_OK || get_u32(call) == bytes.len, "a short write");
	return status;
}

static void put_range(struct call *call, struct v4_range range)
{
	put_u64(call, range.offset);
	put_u64(call, range.length);
}

static void put_lock_owner(struct call *call, const struct v4_file *file)
{
	put_u64(call, file->session->clientid);
	put_opaque(call, &file->owner, sizeof(file->owner));
}

static uint32_t get_denial(struct call *call, uint32_t status, struct v4_range *holder)
{
	if (status == ST_DENIED && holder) {
		holder->offset = get_u64(call);
		holder->length = get_u64(call);
	}
	return status;
}

uint32_t v4_lock(struct v4_file *file, enum v4_lock_type type, struct v4_range range,
		 struct v4_range *holder)
{
	struct call *call = begin_on(file, OP_LOCK);
	uint32_t status;

	put_u32(call, type);
	put_u32(call, file->reclaim);
	put_range(call, range);
	put_u32(call, !file->has_lock_stateid);
	if (!file->has_lock_stateid)
		put_u32(call, file->open_seqid++);
	put_stateid(call, file->has_lock_stateid ? &file->lock_stateid : &file->stateid);
	put_u32(call, file->lock_seqid++);
	if (!file->has_lock_stateid)
		put_lock_owner(call, file);
	status = run_for_stateid(call, OP_LOCK, &file->lock_stateid);
	file->has_lock_stateid |= status == ST_OK;
	return get_denial(call, status, holder);
}

uint32_t v4_test_lock(struct v4_file *file, enum v4_lock_type type, struct v4_range range,
		      struct v4_range *holder)
{
	struct call *call = begin_on(file, OP_LOCKT);

	put_u32(call, type);
	put_range(call, range);
	put_lock_owner(call, file);
	return get_denial(call, v4_run(call, OP_LOCKT), holder);
}

uint32_t v4_unlock(struct v4_file *file, struct v4_range range)
{
	struct call *call = begin_on(file, OP_LOCKU);

	put_u32(call, LOCK_EXCLUSIVE);
	put_u32(call, file->lock_seqid++);
	put_stateid(call, &file->lock_stateid);
	put_range(call, range);
	return run_for_stateid(call, OP_LOCKU, &file->lock_stateid);
}

/* Reads a CB_COMPOUND up to the arguments of @op, and encodes success for all of it. */
static void accept_compound(struct session *session, struct call *call, enum v4_callback_op op)
{
	struct slice tag = get_opaque(call), id;

	expect(get_u32(call) == session->minor, "a callback of another minor version");
	get_u32(call); /* callback_ident */
	expect(get_u32(call) == 2, "a callback without exactly two operations");
	expect(get_u32(call) == CB_SEQUENCE, "a callback without CB_SEQUENCE");
	id = get_fixed(call, V4_ID_SIZE);
	expect(memcmp(id.data, session->id, id.len) == 0, "a callback for another session");

	put_u32(call, ST_OK);
	put_opaque(call, tag.data, tag.len);
	put_u32(call, 2);
	put_u32(call, CB_SEQUENCE);
	put_u32(call, ST_OK);
	put_fixed(call, id.data, id.len);
	put_u32(call, get_u32(call)); /* the sequence id */
	expect(get_u32(call) == 0, "a callback on a slot that we do not have");
	for (int i = 0; i < 3; i++)
		put_u32(call, 0); /* this slot, the highest and the target */
	put_u32(call, op);
	put_u32(call, ST_OK);

	get_u32(call); /* the highest slot */
	get_bool(call);
	for (uint32_t lists = get_u32(call); lists; lists--) {
		get_fixed(call, V4_ID_SIZE);
		get_fixed(call, get_u32(call) * 2 * sizeof(uint32_t));
	}
	expect(get_u32(call) == op, "not callback operation %u", op);
}

struct call *v4_await_callback(struct session *session, enum v4_callback_op op, int timeout_ms)
{
	struct call *call;

	while ((call = client_receive_callback(session->client, timeout_ms))) {
		expect(call->program == V4_CALLBACK_PROGRAM && call->version == 1,
		       "a callback to program %u version %u", call->program, call->version);
		call_accept(call);
		if (call->procedure != NULLPROC)
			accept_compound(session, call, op);
		call_send(call);
		client_flush(session->client, PATIENCE_MS);
		if (call->procedure != NULLPROC)
			break;
	}
	return call;
}
