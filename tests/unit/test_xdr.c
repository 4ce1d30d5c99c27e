/*
 * Seeded properties of rpc/util/xdr.h, with libtirpc as the judge.
 *
 * Run: cell check host asan
 */
#include <rpc/rpc.h>

#include "rpc/util/xdr.h"
#include "tests/client/test.h"

enum {
	ROUNDS = 3000,
	MAX_ITEMS = 12,
	MAX_BYTES = 41,
	MAX_MESSAGE = MAX_ITEMS * (MAX_BYTES + 8),
};

enum kind {
	U32,
	U64,
	BOOL,
	FIXED,
	OPAQUE,
	KINDS
};

struct item {
	enum kind kind;
	uint64_t number;
	u_int len; /* for decoding OPAQUE, the limit */
	uint8_t bytes[MAX_BYTES];
};

struct message {
	size_t count;
	struct item items[MAX_ITEMS];
	size_t len;
	_Alignas(uint32_t) uint8_t encoded[MAX_MESSAGE]; /* by libtirpc */
};

static uint64_t seed;

/* Either way. libtirpc takes any word for a boolean, which RFC 4506 does not. */
static bool judge(XDR *xdr, struct item *item)
{
	uint32_t word = (uint32_t)item->number;
	char *bytes = (char *)item->bytes;

	switch (item->kind) {
	case U64:
		return xdr_u_int64_t(xdr, &item->number);
	case FIXED:
		return xdr_opaque(xdr, bytes, item->len);
	case OPAQUE:
		return xdr_bytes(xdr, &bytes, &item->len, item->len);
	default:
		if (!xdr_u_int32_t(xdr, &word))
			return false;
		item->number = word;
		return item->kind == U32 || word <= 1;
	}
}

static void put(struct xdr_out *out, const struct item *item)
{
	if (item->kind == U32)
		xdr_put_u32(out, (uint32_t)item->number);
	else if (item->kind == U64)
		xdr_put_u64(out, item->number);
	else if (item->kind == BOOL)
		xdr_put_bool(out, item->number);
	else if (item->kind == FIXED)
		xdr_put_fixed(out, item->bytes, item->len);
	else
		xdr_put_opaque(out, slice_make(item->bytes, item->len));
}

static void get(struct xdr_in *in, struct item *item)
{
	if (item->kind == U32) {
		item->number = xdr_get_u32(in);
	} else if (item->kind == U64) {
		item->number = xdr_get_u64(in);
	} else if (item->kind == BOOL) {
		item->number = xdr_get_bool(in);
	} else if (item->kind == FIXED) {
		xdr_get_copy(in, item->bytes, item->len);
	} else {
		struct slice bytes = xdr_get_opaque(in, item->len);

		item->len = bytes.len;
		memcpy(item->bytes, bytes.data, bytes.len);
	}
}

static void invent(struct message *message)
{
	XDR xdr;

	xdrmem_create(&xdr, (char *)message->encoded, MAX_MESSAGE, XDR_ENCODE);
	message->count = 1 + random_below(&seed, MAX_ITEMS);
	for (struct item *item = message->items; item < message->items + message->count; item++) {
		item->kind = random_below(&seed, KINDS);
		item->number =
			random_next(&seed) >> (item->kind == BOOL ? 63 : random_below(&seed, 64));
		item->len = random_below(&seed, MAX_BYTES + 1);
		random_fill(&seed, item->bytes, item->len);
		assert_true(judge(&xdr, item));
	}
	message->len = xdr_getpos(&xdr);
}

/* The buffers are of the exact size, so that the sanitizer sees any step outside them. */
static void encode_into(const struct message *message, size_t capacity)
{
	struct xdr_out out = xdr_out_make(must_allocate(capacity), capacity);

	memset(out.base, 0xa5, capacity);
	for (size_t i = 0; i < message->count; i++)
		put(&out, &message->items[i]);
	assert_int_equal(out.overflow, capacity < message->len);
	assert_true(out.len <= capacity);
	if (!out.overflow)
		assert_true(
			slice_equal(xdr_written(&out), slice_make(message->encoded, message->len)));
	free(out.base);
}

static void decode_and_compare(struct message *message)
{
	size_t skew = 1 + random_below(&seed, 4);
	uint8_t *copy = must_allocate(skew + message->len);
	struct xdr_in in = xdr_in_make(slice_make(copy + skew, message->len));
	bool good = true;
	XDR xdr;

	memcpy(copy + skew, message->encoded, message->len);
	xdrmem_create(&xdr, (char *)message->encoded, message->len, XDR_DECODE);
	for (size_t i = 0; i < message->count; i++) {
		struct item ours = { message->items[i].kind, .len = message->items[i].len };
		struct item theirs = ours;

		good = good && judge(&xdr, &theirs);
		get(&in, &ours);
		assert_int_equal(in.bad, !good);
		if (good) {
			assert_int_equal(ours.number, theirs.number);
			assert_true(slice_equal(slice_make(ours.bytes, ours.len),
						slice_make(theirs.bytes, theirs.len)));
		}
		assert_true(good || ours.number == 0);
		assert_int_equal(xdr_left(&in), good ? message->len - xdr_getpos(&xdr) : 0);
	}
	free(copy);
}

static void encodes_as_libtirpc_does(void **state)
{
	struct message message;

	for (int i = 0; i < ROUNDS; i++) {
		invent(&message);
		encode_into(&message, message.len);
		encode_into(&message, random_below(&seed, message.len + 8));
	}
}

static void decodes_as_libtirpc_does(void **state)
{
	struct message message;

	for (int i = 0; i < ROUNDS; i++) {
		invent(&message);
		decode_and_compare(&message);
	}
}

static void fails_where_libtirpc_does(void **state)
{
	struct message message;

	for (int i = 0; i < ROUNDS; i++) {
		invent(&message);
		if (!message.len)
			continue;
		message.encoded[random_below(&seed, message.len)] = random_next(&seed);
		decode_and_compare(&message);
		message.len = random_below(&seed, message.len);
		decode_and_compare(&message);
	}
}

static void huge_lengths_do_not_wrap(void **state)
{
	uint8_t bytes[16] = { 0 };

	for (uint32_t less = 0; less < 8; less++) {
		struct xdr_in in = xdr_in_make(slice_make(bytes, sizeof(bytes)));

		store_be32(bytes, UINT32_MAX - less);
		assert_true(xdr_get_opaque(&in, SIZE_MAX).len == 0 && in.bad);
		in = xdr_in_make(slice_make(bytes, sizeof(bytes)));
		assert_true(xdr_get_fixed(&in, SIZE_MAX - less).len == 0 && in.bad);
	}
}

static void truncating_takes_back_an_overflow(void **state)
{
	uint8_t bytes[8];
	struct xdr_out out = xdr_out_make(bytes, sizeof(bytes));
	size_t first = xdr_put_placeholder(&out);

	xdr_put_string(&out, "too long");
	xdr_patch_u32(&out, xdr_put_placeholder(&out), 1);
	assert_true(out.overflow);
	xdr_truncate(&out, XDR_UNIT);
	xdr_put_u32(&out, 2);
	xdr_patch_u32(&out, first, 3);
	assert_false(out.overflow);
	assert_memory_equal(bytes, "\0\0\0\3\0\0\0\2", sizeof(bytes));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(encodes_as_libtirpc_does),
		cmocka_unit_test(decodes_as_libtirpc_does),
		cmocka_unit_test(fails_where_libtirpc_does),
		cmocka_unit_test(huge_lengths_do_not_wrap),
		cmocka_unit_test(truncating_takes_back_an_overflow),
	};

	/* The sanitizers define XDR routines too, which would let the linker drop libtirpc. */
	clnt_sperrno(RPC_SUCCESS);
	seed = random_seed();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
