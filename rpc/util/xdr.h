/*
 * XDR (RFC 4506) over a plain buffer.
 *
 * Failure is sticky in both directions: a read past the end yields zeros, a write past the end
 * stores nothing, and each sets a flag that the caller tests once, before it acts. Decoding
 * allocates nothing; variable-length items come back as slices of the input.
 */
#pragma once

#include <endian.h>

#include "rpc/util/base.h"

#define XDR_UNIT ((size_t)4)

static inline size_t xdr_padded(size_t len)
{
	return (len + XDR_UNIT - 1) & ~(XDR_UNIT - 1);
}

static inline uint32_t load_be32(const void *from)
{
	uint32_t value;

	memcpy(&value, from, sizeof(value));
	return be32toh(value);
}

static inline uint64_t load_be64(const void *from)
{
	uint64_t value;

	memcpy(&value, from, sizeof(value));
	return be64toh(value);
}

/* The stores return the next position, for filling a run that xdr_claim() has checked. */
static inline uint8_t *store_be32(uint8_t *to, uint32_t value)
{
	value = htobe32(value);
	memcpy(to, &value, sizeof(value));
	return to + sizeof(value);
}

static inline uint8_t *store_be64(uint8_t *to, uint64_t value)
{
	value = htobe64(value);
	memcpy(to, &value, sizeof(value));
	return to + sizeof(value);
}

struct xdr_in {
	const uint8_t *pos, *end;
	bool bad;
};

static inline struct xdr_in xdr_in_make(struct slice bytes)
{
	return (struct xdr_in){ .pos = bytes.data, .end = bytes.data + bytes.len };
}

static inline size_t xdr_left(const struct xdr_in *in)
{
	return (size_t)(in->end - in->pos);
}

static inline struct slice xdr_rest(const struct xdr_in *in)
{
	return slice_make(in->pos, xdr_left(in));
}

static inline void xdr_fail(struct xdr_in *in)
{
	in->bad = true;
	in->pos = in->end;
}

/* Fixed-length opaque data and its pad. Empty on failure. */
static inline struct slice xdr_get_fixed(struct xdr_in *in, size_t len)
{
	struct slice bytes = { in->pos, len };

	if (unlikely(len > xdr_left(in) || xdr_padded(len) > xdr_left(in))) {
		xdr_fail(in);
		return slice_make(in->pos, 0);
	}
	in->pos += xdr_padded(len);
	return bytes;
}

static inline void xdr_get_copy(struct xdr_in *in, void *to, size_t len)
{
	struct slice bytes = xdr_get_fixed(in, len);

	if (bytes.len == len)
		memcpy(to, bytes.data, len);
	else
		memset(to, 0, len);
}

static inline uint32_t xdr_get_u32(struct xdr_in *in)
{
	struct slice word = xdr_get_fixed(in, sizeof(uint32_t));

	return word.len ? load_be32(word.data) : 0;
}

static inline uint64_t xdr_get_u64(struct xdr_in *in)
{
	struct slice word = xdr_get_fixed(in, sizeof(uint64_t));

	return word.len ? load_be64(word.data) : 0;
}

/* An enum, or an array's length, that may not exceed @max. */
static inline uint32_t xdr_get_bounded(struct xdr_in *in, size_t max)
{
	uint32_t value = xdr_get_u32(in);

	if (unlikely(value > max)) {
		xdr_fail(in);
		return 0;
	}
	return value;
}

static inline bool xdr_get_bool(struct xdr_in *in)
{
	return xdr_get_bounded(in, 1);
}

/* Variable-length opaque data or a string, of at most @max bytes. */
static inline struct slice xdr_get_opaque(struct xdr_in *in, size_t max)
{
	return xdr_get_fixed(in, xdr_get_bounded(in, max));
}

/* Remember places by offset, not by pointer: a reply's buffer may move when it grows. */
struct xdr_out {
	uint8_t *base;
	size_t len, capacity;
	bool overflow;
};

static inline struct xdr_out xdr_out_make(void *buffer, size_t capacity)
{
	return (struct xdr_out){ .base = buffer, .capacity = capacity };
}

static inline struct slice xdr_written(const struct xdr_out *out)
{
	return slice_make(out->base, out->len);
}

/* Takes back everything from @len on, and any overflow that it caused. */
static inline void xdr_truncate(struct xdr_out *out, size_t len)
{
	out->len = len;
	out->overflow = false;
}

/* Returns @len bytes for the caller to fill, with their pad zeroed; NULL on overflow. */
static inline uint8_t *xdr_claim(struct xdr_out *out, size_t len)
{
	size_t padded = xdr_padded(len);
	uint8_t *at = out->base + out->len;

	if (unlikely(padded > out->capacity - out->len)) {
		out->overflow = true;
		return NULL;
	}
	for (size_t i = len; i < padded; i++)
		at[i] = 0;
	out->len += padded;
	return at;
}

static inline void xdr_put_u32(struct xdr_out *out, uint32_t value)
{
	uint8_t *at = xdr_claim(out, sizeof(value));

	if (at)
		store_be32(at, value);
}

static inline void xdr_put_u64(struct xdr_out *out, uint64_t value)
{
	uint8_t *at = xdr_claim(out, sizeof(value));

	if (at)
		store_be64(at, value);
}

static inline void xdr_put_bool(struct xdr_out *out, bool value)
{
	xdr_put_u32(out, value);
}

static inline void xdr_put_fixed(struct xdr_out *out, const void *data, size_t len)
{
	uint8_t *at = xdr_claim(out, len);

	if (at && len)
		memcpy(at, data, len);
}

static inline void xdr_put_opaque(struct xdr_out *out, struct slice bytes)
{
	xdr_put_u32(out, (uint32_t)bytes.len);
	xdr_put_fixed(out, bytes.data, bytes.len);
}

static inline void xdr_put_string(struct xdr_out *out, const char *string)
{
	xdr_put_opaque(out, slice_from_string(string));
}

/* Leaves a word whose value is known only later, and returns its offset for xdr_patch_u32(). */
static inline size_t xdr_put_placeholder(struct xdr_out *out)
{
	size_t offset = out->len;

	xdr_put_u32(out, 0);
	return offset;
}

static inline void xdr_patch_u32(struct xdr_out *out, size_t offset, uint32_t value)
{
	if (offset + sizeof(value) <= out->len)
		store_be32(out->base + offset, value);
}
