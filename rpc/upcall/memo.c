/*
 * Each thread's copies of the small answers that it has lately used. Every request may need its
 * user's groups, and this keeps loops from meeting at the cache's lock for them.
 */
#include "rpc/upcall/memo.h"

#include "rpc/util/table.h"

enum {
	MEMOS = 64,
	MEMO_BYTES = 224, /* of key and value */
};

static _Thread_local struct memo {
	struct upcall_scope scope;
	int64_t until;
	int16_t outcome; /* the value's length, or which kind of "no" it is */
	uint8_t key_len;
	uint8_t bytes[MEMO_BYTES];
} memos[MEMOS];

static struct memo *memo_for(struct upcall_scope scope, struct slice key)
{
	return &memos[(table_hash(key) + scope.cache) % MEMOS];
}

int upcall_memo_get(struct upcall_scope scope, struct slice key, struct slice *value)
{
	const struct memo *memo = memo_for(scope, key);

	if (memo->scope.cache != scope.cache || memo->scope.epoch != scope.epoch ||
	    !slice_equal(key, slice_make(memo->bytes, memo->key_len)) || clock_ms() >= memo->until)
		return -ENOKEY;
	*value = slice_make(memo->bytes + memo->key_len, MAX(memo->outcome, 0));
	return MIN(memo->outcome, 0);
}

void upcall_memo_put(struct upcall_scope scope, struct slice key, const void *value,
		     ssize_t outcome, int64_t until)
{
	struct memo *memo = memo_for(scope, key);

	if (key.len + MAX(outcome, 0) > MEMO_BYTES)
		return;
	memo->scope = scope;
	memo->until = until;
	memo->key_len = (uint8_t)key.len;
	memo->outcome = (int16_t)outcome;
	memcpy(memo->bytes, key.data, key.len);
	if (outcome > 0)
		memcpy(memo->bytes + key.len, value, (size_t)outcome);
}
