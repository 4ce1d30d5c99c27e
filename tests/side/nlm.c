#include "tests/side/nlm.h"

#define COOKIE "cookie"

struct lockd_lock lockd_process(enum host host, const struct fh *fh)
{
	static uint32_t last_svid;

	return (struct lockd_lock){ connect_from(host), fh, .svid = ++last_svid, .state = 3 };
}

struct lockd_lock lockd_part(struct lockd_lock lock, uint64_t offset, uint64_t len)
{
	lock.offset = offset;
	lock.len = len;
	return lock;
}

struct call *lockd_start(uint32_t procedure, struct lockd_lock lock)
{
	struct call *call = call_start(call_scratch(lock.client), PROGRAM_NLM, 4, procedure);
	uint32_t plain = procedure > LOCKD_MSG && procedure < LOCKD_RES ? procedure - LOCKD_MSG
			 : procedure == LOCKD_NM_LOCK			? LOCKD_LOCK
									: procedure;
	bool share = plain >= LOCKD_SHARE;

	put_string(call, COOKIE);
	if (plain == LOCKD_LOCK || plain == LOCKD_CANCEL)
		put_u32(call, lock.block);
	if (plain != LOCKD_UNLOCK && !share)
		put_u32(call, !lock.shared);
	put_string(call, lock.host ?: "client");
	put_opaque(call, lock.fh->data, lock.fh->len);
	put_string(call, text("%u@owner", lock.svid).s);
	if (share) {
		put_u32(call, lock.deny);
		put_u32(call, lock.access);
	} else {
		put_u32(call, lock.svid);
		put_u64(call, lock.offset);
		put_u64(call, lock.len);
	}
	if (plain == LOCKD_LOCK || share)
		put_u32(call, lock.reclaim);
	if (plain == LOCKD_LOCK)
		put_u32(call, lock.state);
	return call;
}

static uint32_t get_status(struct call *call)
{
	assert_bytes_equal(get_opaque(call), bytes_of(COOKIE));
	return get_u32(call);
}

uint32_t lockd_run(uint32_t procedure, struct lockd_lock lock)
{
	struct lockd_lock holder;
	struct call *call;
	uint32_t status;

	if (procedure == LOCKD_TEST)
		return lockd_test(lock, &holder);
	call = call_run(lockd_start(procedure, lock));
	status = get_status(call);
	if (procedure == LOCKD_SHARE || procedure == LOCKD_UNSHARE)
		get_u32(call);
	get_end(call);
	return status;
}

uint32_t lockd_test(struct lockd_lock lock, struct lockd_lock *holder)
{
	struct call *call = call_run(lockd_start(LOCKD_TEST, lock));
	uint32_t status = get_status(call);

	*holder = (struct lockd_lock){ 0 };
	if (status == LCK_DENIED) {
		holder->shared = !get_bool(call);
		holder->svid = get_u32(call);
		get_opaque(call);
		holder->offset = get_u64(call);
		holder->len = get_u64(call);
	}
	get_end(call);
	return status;
}

void statd_notify(struct client *from, const char *name, uint32_t state)
{
	struct call *call = call_start(call_scratch(from), PROGRAM_NSM, 1, NSM_NOTIFY);

	put_string(call, name);
	put_u32(call, state);
	get_end(call_run(call));
}
