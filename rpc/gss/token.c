/*
 *   MIC    header  MAC(message header)
 *   wrap   header  encrypted(confounder message filler header)  MAC
 *
 * We send no filler, and do not rotate what follows the header. A peer may do both.
 */
#include "rpc/gss/token.h"

#include <gssapi/gssapi_krb5.h>

#include "rpc/util/xdr.h"

enum {
	LUCID_VERSION = 1,
	LUCID_RFC4121 = 1, /* its protocol */
	FILLER = 0xff,
};

/* RFC 4121, section 2. */
enum usage {
	ACCEPTOR_SEAL = 22,
	ACCEPTOR_SIGN = 23,
	INITIATOR_SEAL = 24,
	INITIATOR_SIGN = 25,
};

/* 4.2.2. A receiver ignores any others. */
enum flag {
	SENT_BY_ACCEPTOR = 1,
	SEALED = 2,
	ACCEPTOR_SUBKEY = 4,
	KNOWN_FLAGS = SENT_BY_ACCEPTOR | SEALED | ACCEPTOR_SUBKEY,
};

enum kind {
	MIC = 0x0404,
	WRAP = 0x0504,
};

/* 4.2.6. Big-endian. In a MIC token the two counts are filler as well. */
struct header {
	uint16_t kind;
	uint8_t flags, filler;
	uint16_t extra_count, rotation;
	uint64_t number;
};

static_assert(sizeof(struct header) == TOKEN_HEADER, "the header has no padding");

static int derive(struct token_keys *keys, const gss_krb5_lucid_context_v1_t *lucid)
{
	const gss_krb5_cfx_keydata_t *data = &lucid->cfx_kd;
	const gss_krb5_lucid_key_t *base =
		data->have_acceptor_subkey ? &data->acceptor_subkey : &data->ctx_key;
	struct slice key = slice_make(base->data, base->length);

	if (lucid->protocol != LUCID_RFC4121)
		return -ENOTSUP;
	keys->flags = (lucid->initiate ? 0 : SENT_BY_ACCEPTOR) |
		      (data->have_acceptor_subkey ? ACCEPTOR_SUBKEY : 0);
	keys->next_number = lucid->send_seq;
	return enctype_derive(lucid->initiate ? &keys->theirs : &keys->ours, (int32_t)base->type,
			      key, ACCEPTOR_SIGN, ACCEPTOR_SEAL)
		       ?: enctype_derive(lucid->initiate ? &keys->ours : &keys->theirs,
					 (int32_t)base->type, key, INITIATOR_SIGN, INITIATOR_SEAL);
}

int token_keys_init(struct token_keys *keys, gss_ctx_id_t *gss)
{
	OM_uint32 minor;
	void *lucid;
	int err;

	if (gss_krb5_export_lucid_sec_context(&minor, gss, LUCID_VERSION, &lucid))
		return -EIO;
	err = derive(keys, lucid);
	gss_krb5_free_lucid_sec_context(&minor, lucid);
	return err;
}

void token_keys_fini(struct token_keys *keys)
{
	explicit_bzero(keys, sizeof(*keys));
}

size_t token_suffix_size(const struct token_keys *keys)
{
	return TOKEN_HEADER + enctype_mac_size(&keys->ours);
}

static void put_header(struct token_keys *keys, enum kind kind, uint8_t *to)
{
	uint64_t number = atomic_fetch_add_explicit(&keys->next_number, 1, memory_order_relaxed);
	struct header header = {
		.kind = htobe16(kind),
		.flags = keys->flags | (kind == WRAP ? SEALED : 0),
		.filler = FILLER,
		.extra_count = kind == WRAP ? 0 : UINT16_MAX,
		.rotation = kind == WRAP ? 0 : UINT16_MAX,
		.number = htobe64(number),
	};

	memcpy(to, &header, sizeof(header));
}

/* False unless it is of that kind, and from the other end. */
static bool get_header(const struct token_keys *keys, enum kind kind, const uint8_t *from,
		       struct header *header)
{
	uint8_t flags = (keys->flags ^ SENT_BY_ACCEPTOR) | (kind == WRAP ? SEALED : 0);

	memcpy(header, from, sizeof(*header));
	return be16toh(header->kind) == kind && (header->flags & KNOWN_FLAGS) == flags &&
	       header->filler == FILLER &&
	       (kind == WRAP || (header->extra_count & header->rotation) == UINT16_MAX);
}

bool token_sign(struct token_keys *keys, struct slice message, uint8_t *mic)
{
	put_header(keys, MIC, mic);
	return enctype_checksum(&keys->ours, message, slice_make(mic, TOKEN_HEADER),
				mic + TOKEN_HEADER);
}

bool token_verify(const struct token_keys *keys, struct slice message, struct slice mic)
{
	struct header header;

	return mic.len == token_suffix_size(keys) && get_header(keys, MIC, mic.data, &header) &&
	       enctype_verify(&keys->theirs, message, slice_make(mic.data, TOKEN_HEADER),
			      mic.data + TOKEN_HEADER);
}

bool token_wrap(struct token_keys *keys, uint8_t *token, size_t len)
{
	put_header(keys, WRAP, token);
	memcpy(token + TOKEN_WRAP_PREFIX + len, token, TOKEN_HEADER);
	return enctype_encrypt(&keys->ours, token + TOKEN_HEADER,
			       ENCTYPE_BLOCK + len + TOKEN_HEADER);
}

static void reverse(uint8_t *bytes, size_t len)
{
	for (size_t i = 0; i < len / 2; i++) {
		uint8_t byte = bytes[i];

		bytes[i] = bytes[len - 1 - i];
		bytes[len - 1 - i] = byte;
	}
}

/* 4.2.5: the count may exceed the length. */
static void rotate_left(uint8_t *bytes, size_t len, size_t count)
{
	count %= len;
	if (!count)
		return;
	reverse(bytes, count);
	reverse(bytes + count, len - count);
	reverse(bytes, len);
}

bool token_unwrap(const struct token_keys *keys, uint8_t *token, size_t len, struct slice *message)
{
	size_t suffix = token_suffix_size(keys), overhead = TOKEN_WRAP_PREFIX + suffix;
	struct header header;

	if (len < overhead || !get_header(keys, WRAP, token, &header) ||
	    be16toh(header.extra_count) > len - overhead)
		return false;
	rotate_left(token + TOKEN_HEADER, len - TOKEN_HEADER, be16toh(header.rotation));
	*message =
		slice_make(token + TOKEN_WRAP_PREFIX, len - overhead - be16toh(header.extra_count));

	/* Only the encrypted copy, made before any rotation, vouches for the header: 4.2.4. */
	header.rotation = 0;
	return enctype_decrypt(&keys->theirs, token + TOKEN_HEADER, len - suffix) &&
	       memcmp(token + len - suffix, &header, sizeof(header)) == 0;
}
