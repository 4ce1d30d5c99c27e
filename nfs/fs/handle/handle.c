#include "nfs/fs/handle/handle.h"

#include <sodium.h>

#include "rpc/util/xdr.h"

enum {
	HEADER_SIZE = 20,
	MAC_SIZE = crypto_shorthash_siphash24_BYTES,
};

static_assert(HEADER_SIZE + FS_KERNEL_HANDLE_MAX + MAC_SIZE == FS_HANDLE_MAX, "the layout");
static_assert(HEADER_SIZE + XDR_UNIT + MAC_SIZE == FS_SHORT_HANDLE_SIZE, "the short form");
static_assert(FS_HANDLE_KEY_SIZE == crypto_shorthash_siphash24_KEYBYTES, "the key");

static uint8_t handle_key[FS_HANDLE_KEY_SIZE];

void fs_handle_set_key(const uint8_t key[FS_HANDLE_KEY_SIZE])
{
	memcpy(handle_key, key, sizeof(handle_key));
}

/* This uses another primitive than the MAC does, so that no id can ever serve as a signature. */
uint64_t fs_stable_hash(struct slice first, struct slice second)
{
	uint8_t digest[crypto_generichash_blake2b_BYTES_MIN], split[sizeof(uint64_t)];
	crypto_generichash_blake2b_state state;

	store_be64(split, first.len);
	crypto_generichash_blake2b_init(&state, handle_key, sizeof(handle_key), sizeof(digest));
	crypto_generichash_blake2b_update(&state, split, sizeof(split));
	crypto_generichash_blake2b_update(&state, first.data, first.len);
	crypto_generichash_blake2b_update(&state, second.data, second.len);
	crypto_generichash_blake2b_final(&state, digest, sizeof(digest));
	return load_be64(digest);
}

void fs_handle_make(struct fs_handle *handle, const struct fs_handle_fields *fields)
{
	struct xdr_out out = xdr_out_make(handle->bytes, sizeof(handle->bytes) - MAC_SIZE);

	xdr_put_u32(&out, fields->form << 24 | fields->kind << 16 | fields->identity_type);
	xdr_put_u64(&out, fields->export_id);
	xdr_put_u32(&out, fields->fs_id);
	xdr_put_u32(&out, fields->ino);
	xdr_put_fixed(&out, fields->identity.data, fields->identity.len);
	assert(!out.overflow);
	crypto_shorthash_siphash24(out.base + out.len, out.base, out.len, handle_key);
	handle->len = (uint8_t)(out.len + MAC_SIZE);
}

int fs_handle_check(struct slice bytes)
{
	uint8_t mac[MAC_SIZE];

	if (bytes.len < HEADER_SIZE + MAC_SIZE || bytes.len > FS_HANDLE_MAX ||
	    bytes.data[0] < FS_FORM_FIRST || bytes.data[0] > FS_FORM_KERNEL)
		return -EBADHANDLE;
	crypto_shorthash_siphash24(mac, bytes.data, bytes.len - MAC_SIZE, handle_key);
	/* The MAC is compared as one word, so the time taken tells nothing. */
	return load_be64(mac) == load_be64(bytes.data + bytes.len - MAC_SIZE) ? 0 : -ESTALE;
}

struct fs_handle_fields fs_handle_parse(struct slice bytes)
{
	return (struct fs_handle_fields){
		.form = fs_handle_form(bytes),
		.kind = bytes.data[1],
		.identity_type = (uint16_t)load_be32(bytes.data),
		.export_id = load_be64(bytes.data + 4),
		.fs_id = load_be32(bytes.data + 12),
		.ino = load_be32(bytes.data + 16),
		.identity =
			slice_make(bytes.data + HEADER_SIZE, bytes.len - HEADER_SIZE - MAC_SIZE),
	};
}
