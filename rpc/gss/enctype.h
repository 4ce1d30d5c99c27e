/*
 * Kerberos encryption types (RFC 3961), put together from libcrypto's primitives, which use the
 * processor's AES and SHA instructions: AES with SHA-1 (RFC 3962) or SHA-2 (RFC 8009), and Camellia
 * (RFC 6803).
 *
 * Keys never change once derived, and working state is each thread's own, so any number of threads
 * may use one key at once. Only deriving may touch a file.
 */
#pragma once

#include "rpc/util/base.h"

enum {
	ENCTYPE_BLOCK = 16, /* of every cipher here; also the size of a confounder */
	ENCTYPE_MAX_KEY = 32,
	ENCTYPE_MAX_MAC = 24,
};

/* The keys of one direction. RFC 3961, 5.3 calls them Kc, Ke and Ki. */
struct enctype_keys {
	const struct enctype *type;
	uint8_t checksum[ENCTYPE_MAX_KEY], encryption[ENCTYPE_MAX_KEY], integrity[ENCTYPE_MAX_KEY];
};

/* -ENOTSUP if @number is not one of the types above. */
int enctype_derive(struct enctype_keys *keys, int32_t number, struct slice base_key,
		   uint32_t checksum_usage, uint32_t encryption_usage);

/* For keys that another process has derived. Setting fails as enctype_derive() does. */
int32_t enctype_number(const struct enctype_keys *keys);
int enctype_set_type(struct enctype_keys *keys, int32_t number);

/* Of a checksum, and of what follows a ciphertext. A multiple of four. */
size_t enctype_mac_size(const struct enctype_keys *keys);

/* Of @first and then @second. */
bool enctype_checksum(const struct enctype_keys *keys, struct slice first, struct slice second,
		      uint8_t *mac);
bool enctype_verify(const struct enctype_keys *keys, struct slice first, struct slice second,
		    const uint8_t *mac);

/*
 * In place. The @len bytes at @data are a confounder and then the text, and the MAC follows them.
 * Encrypting fills in both the confounder and the MAC. If decrypting fails, @data is rubbish.
 */
bool enctype_encrypt(const struct enctype_keys *keys, uint8_t *data, size_t len);
bool enctype_decrypt(const struct enctype_keys *keys, uint8_t *data, size_t len);
