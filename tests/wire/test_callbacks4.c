/*
 * The backchannel: its slots, repeated callbacks, and referring calls.
 *
 * Run: cell full host asan TRANSPORT=tcp XPRTSEC=tls
 * Run: cell check host asan TRANSPORT=tcp
 */
#include "tests/harness/harness.h"

enum {
	BACK_SLOTS = 2,
	SESSION_BACKCHANNEL = 2,
	MESSAGE_SIZE = 4096,
};

/* A callback that has been read as far as its second operation. */
struct callback {
	struct call *call;
	uint32_t sequence, slot, op;
	bool refers;
	uint32_t referring_sequence, referring_slot;
};

static void put_channel(struct call *call, uint32_t slots)
{
	const uint32_t words[] = { 0, MESSAGE_SIZE, MESSAGE_SIZE, MESSAGE_SIZE, 8, slots, 0 };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		put_u32(call, words[i]);
}

static void destroy_session(const struct session *session)
{
	struct call *call = v4_start(call_scratch(session->client), session->minor);

	put_fixed(v4_op(call, OP_DESTROY_SESSION), session->id, V4_ID_SIZE);
	assert_ok(v4_run(call, OP_DESTROY_SESSION));
}

/* Replaces the session by one with BACK_SLOTS slots. @sequence counts the client's sessions. */
static void replace_session(struct session *session, uint32_t sequence)
{
	struct session old = *session;
	struct call *call = v4_start(call_scratch(session->client), session->minor);

	put_u64(v4_op(call, OP_CREATE_SESSION), session->clientid);
	put_u32(call, sequence);
	put_u32(call, SESSION_BACKCHANNEL);
	put_channel(call, V4_SLOTS);
	put_channel(call, BACK_SLOTS);
	put_u32(call, V4_CALLBACK_PROGRAM);
	put_u32(call, 1);
	put_u32(call, AUTH_NONE);
	assert_ok(v4_run(call, OP_CREATE_SESSION));
	get_copy(call, session->id, V4_ID_SIZE);
	memset(session->sequence, 0, sizeof(session->sequence));
	destroy_session(&old);
}

static struct callback receive(const struct session *session)
{
	struct call *call = client_receive_callback(session->client, PATIENCE_MS);
	struct callback callback = { .call = call };

	assert_non_null(call);
	get_opaque(call);
	get_fixed(call, 3 * sizeof(uint32_t)); /* the minor version, the ident and the count */
	assert_int_equal(get_u32(call), CB_SEQUENCE);
	assert_memory_equal(get_fixed(call, V4_ID_SIZE).data, session->id, V4_ID_SIZE);
	callback.sequence = get_u32(call);
	callback.slot = get_u32(call);
	assert_in_range(get_u32(call), callback.slot, BACK_SLOTS - 1);
	get_bool(call);
	callback.refers = get_bool(call);
	if (callback.refers) {
		assert_memory_equal(get_fixed(call, V4_ID_SIZE).data, session->id, V4_ID_SIZE);
		assert_int_equal(get_u32(call), 1);
		callback.referring_sequence = get_u32(call);
		callback.referring_slot = get_u32(call);
	}
	callback.op = get_u32(call);
	return callback;
}

/* An error is CB_SEQUENCE's own, and so leaves the slot's sequence where it was. */
static void answer(const struct session *session, const struct callback *callback, uint32_t status)
{
	const uint32_t rest[] = { callback->sequence, callback->slot, BACK_SLOTS - 1,
				  BACK_SLOTS - 1,     callback->op,   ST_OK };
	struct call *call = callback->call;

	call_accept(call);
	put_u32(call, status);
	put_string(call, "");
	put_u32(call, status ? 1 : 2);
	put_u32(call, CB_SEQUENCE);
	put_u32(call, status);
	if (!status)
		put_fixed(call, session->id, V4_ID_SIZE);
	for (size_t i = 0; !status && i < ARRAY_SIZE(rest); i++)
		put_u32(call, rest[i]);
	call_send(call);
	assert_true(client_flush(session->client, PATIENCE_MS));
}

/* A client for which @count locks that it has waited for have just come free. */
static struct session *notified_client(unsigned int count)
{
	struct session *holder = log_in(1), *waiter = log_in(1);

	replace_session(waiter, 2);
	for (unsigned int i = 0; i < count; i++) {
		struct v4_file *held = open4(holder, text("f%u", i).s);

		assert_ok(v4_lock(held, LOCK_EXCLUSIVE, WHOLE_FILE, NULL));
		assert_int_equal(v4_lock(open4(waiter, text("f%u", i).s), LOCK_EXCLUSIVE_WAIT,
					 WHOLE_FILE, NULL),
				 ST_DENIED);
		assert_ok(v4_unlock(held, WHOLE_FILE));
	}
	return waiter;
}

static void callbacks_use_every_slot_and_then_queue(void)
{
	struct session *session = notified_client(BACK_SLOTS + 1);
	struct callback first = receive(session), second = receive(session), third;

	assert_int_equal(first.slot + second.slot, 1);
	assert_true(first.sequence == 1 && second.sequence == 1);
	assert_null(client_receive_callback(session->client, SILENCE_MS));
	answer(session, &second, ST_OK);
	third = receive(session);
	assert_int_equal(third.op, CB_NOTIFY_LOCK);
	assert_int_equal(third.slot, second.slot);
	assert_int_equal(third.sequence, 2);
}

static void a_delayed_callback_is_repeated_and_outlasts_its_session(void)
{
	struct session *session = notified_client(1);
	struct callback first = receive(session), again;

	answer(session, &first, ST_DELAY);
	again = receive(session);
	assert_true(again.slot == first.slot && again.sequence == first.sequence);
	replace_session(session, 3);
	answer(session, &again, ST_BADSESSION);
	assert_int_equal(receive(session).op, CB_NOTIFY_LOCK);
}

static void the_end_of_a_copy_refers_to_the_call_that_began_it(void)
{
	struct session *session = log_in(2);
	struct v4_file *from, *to;
	struct callback callback;
	struct call *call;

	replace_session(session, 2);
	from = open4(session, "from");
	to = open4(session, "to");
	must(truncate("from", 17 * MiB));
	session->slot = 3;
	call = v4_op(v4_begin(session, &from->fh), OP_SAVEFH);
	put_stateid(v4_op(v4_put_fh(call, &to->fh), OP_COPY), &from->stateid);
	put_stateid(call, &to->stateid);
	for (int i = 0; i < 9; i++)
		put_u32(call, 0); /* the whole file, in the background, within this server */
	assert_ok(v4_run(call, OP_COPY));

	callback = receive(session);
	assert_int_equal(callback.op, CB_OFFLOAD);
	assert_true(callback.refers);
	assert_int_equal(callback.referring_slot, session->slot);
	assert_int_equal(callback.referring_sequence, session->sequence[session->slot]);
}

static const struct wire_test tests[] = {
	WIRE_TEST(callbacks_use_every_slot_and_then_queue),
	WIRE_TEST(a_delayed_callback_is_repeated_and_outlasts_its_session),
	WIRE_TEST(the_end_of_a_copy_refers_to_the_call_that_began_it),
};

WIRE_MAIN(tests)
