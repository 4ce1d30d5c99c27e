/* Kerberos encryption types: their keys, checksums and ciphers. */
#include "rpc/gss/enctype.h"

#include <krb5.h>
#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <pthread.h>
#include <stdlib.h>

#include "rpc/util/xdr.h"

enum {
	CONFOUNDERS = 64, /* drawn from the kernel at a time */
};

/* The last byte of the constant that a key is derived with: RFC 3961, 5.3. */
enum purpose {
	FOR_CHECKSUM = 0x99,
	FOR_ENCRYPTION = 0xaa,
	FOR_INTEGRITY = 0x55,
};

enum family {
	AES_SHA1,
	AES_SHA2, /* alone in taking the MAC of the ciphertext */
	CAMELLIA,
};

static const struct enctype {
	int32_t number;
	enum family family;
	size_t key_size, mac_key_size, mac_size;
	const char *cipher, *stealing_cipher;
	const char *digest; /* for HMAC; without one, the MAC is the cipher's CMAC */
} types[] = {
	{ ENCTYPE_AES128_CTS_HMAC_SHA1_96, AES_SHA1, 16, 16, 12, "AES-128-CBC", "AES-128-CBC-CTS",
	  "SHA1" },
	{ ENCTYPE_AES256_CTS_HMAC_SHA1_96, AES_SHA1, 32, 32, 12, "AES-256-CBC", "AES-256-CBC-CTS",
	  "SHA1" },
	{ ENCTYPE_AES128_CTS_HMAC_SHA256_128, AES_SHA2, 16, 16, 16, "AES-128-CBC",
	  "AES-128-CBC-CTS", "SHA256" },
	{ ENCTYPE_AES256_CTS_HMAC_SHA384_192, AES_SHA2, 32, 24, 24, "AES-256-CBC",
	  "AES-256-CBC-CTS", "SHA384" },
	{ ENCTYPE_CAMELLIA128_CTS_CMAC, CAMELLIA, 16, 16, 16, "CAMELLIA-128-CBC",
	  "CAMELLIA-128-CBC-CTS", NULL },
	{ ENCTYPE_CAMELLIA256_CTS_CMAC, CAMELLIA, 32, 32, 16, "CAMELLIA-256-CBC",
	  "CAMELLIA-256-CBC-CTS", NULL },
};

/* A thread's own. The library's objects are made at first use, and keyed anew for each message. */
struct workspace {
	EVP_MAC_CTX *macs[ARRAY_SIZE(types)];
	EVP_CIPHER_CTX *ciphers[ARRAY_SIZE(types)];
	uint8_t confounders[CONFOUNDERS][ENCTYPE_BLOCK];
	unsigned int confounders_left;
};

static const uint8_t zero_block[ENCTYPE_BLOCK];
static pthread_key_t workspace_key;
static bool started;

static void free_workspace(void *arg)
{
	struct workspace *workspace = arg;

	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		EVP_MAC_CTX_free(workspace->macs[i]);
		EVP_CIPHER_CTX_free(workspace->ciphers[i]);
	}
	free(workspace);
}

/* The library must not tear itself down at exit, under threads that may still be using it. */
static void start(void)
{
	started = OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL) &&
		  pthread_key_create(&workspace_key, free_workspace) == 0;
}

static struct workspace *own_workspace(void)
{
	struct workspace *workspace = pthread_getspecific(workspace_key);

	if (unlikely(!workspace) && (workspace = calloc(1, sizeof(*workspace))) &&
	    pthread_setspecific(workspace_key, workspace) != 0) {
		free(workspace);
		return NULL;
	}
	return workspace;
}

/* The library has no const; it only reads the parameters that it is given. */
static OSSL_PARAM text_param(const char *name, const char *value)
{
	return OSSL_PARAM_construct_utf8_string(name, (char *)value, 0);
}

static OSSL_PARAM bytes_param(const char *name, const void *data, size_t len)
{
	return OSSL_PARAM_construct_octet_string(name, (void *)data, len);
}

static const char *mac_name(const struct enctype *type)
{
	return type->digest ? OSSL_MAC_NAME_HMAC : OSSL_MAC_NAME_CMAC;
}

/* What the MAC is built on. */
static OSSL_PARAM mac_param(const struct enctype *type)
{
	return type->digest ? text_param(OSSL_ALG_PARAM_DIGEST, type->digest)
			    : text_param(OSSL_ALG_PARAM_CIPHER, type->cipher);
}

/* RFC 3961, 5.1 for AES with SHA-1. Else SP 800-108, as in section 3 of RFC 8009 or RFC 6803. */
static bool derive(const struct enctype *type, struct slice base_key, uint32_t usage,
		   enum purpose purpose, uint8_t *key)
{
	EVP_KDF *kdf = EVP_KDF_fetch(
		NULL, type->family == AES_SHA1 ? OSSL_KDF_NAME_KRB5KDF : OSSL_KDF_NAME_KBKDF, NULL);
	EVP_KDF_CTX *state = EVP_KDF_CTX_new(kdf);
	size_t size = purpose == FOR_ENCRYPTION ? type->key_size : type->mac_key_size;
	uint8_t constant[sizeof(usage) + 1];
	OSSL_PARAM params[7] = { 0 }, *next = params;
	bool done;

	*store_be32(constant, usage) = purpose;
	*next++ = bytes_param(OSSL_KDF_PARAM_KEY, base_key.data, base_key.len);
	if (type->family == AES_SHA1) {
		*next++ = bytes_param(OSSL_KDF_PARAM_CONSTANT, constant, sizeof(constant));
		*next++ = text_param(OSSL_KDF_PARAM_CIPHER, type->cipher);
	} else {
		*next++ = bytes_param(OSSL_KDF_PARAM_SALT, constant, sizeof(constant));
		*next++ = text_param(OSSL_KDF_PARAM_MAC, mac_name(type));
		*next++ = mac_param(type);
	}
	if (type->family == CAMELLIA) {
		*next++ = text_param(OSSL_KDF_PARAM_MODE, "feedback");
		*next++ = bytes_param(OSSL_KDF_PARAM_SEED, zero_block, sizeof(zero_block));
	}
	done = state && EVP_KDF_derive(state, key, size, params) > 0;
	EVP_KDF_CTX_free(state);
	EVP_KDF_free(kdf);
	return done;
}

int32_t enctype_number(const struct enctype_keys *keys)
{
	return keys->type->number;
}

int enctype_set_type(struct enctype_keys *keys, int32_t number)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	const struct enctype *type = types;

	while (type->number != number) {
		if (++type == types + ARRAY_SIZE(types))
			return -ENOTSUP;
	}
	pthread_once(&once, start);
	keys->type = type;
	return started ? 0 : -EIO;
}

int enctype_derive(struct enctype_keys *keys, int32_t number, struct slice base_key,
		   uint32_t checksum_usage, uint32_t encryption_usage)
{
	int err = enctype_set_type(keys, number);

	if (err || keys->type->key_size != base_key.len)
		return err ?: -ENOTSUP;
	if (!derive(keys->type, base_key, checksum_usage, FOR_CHECKSUM, keys->checksum) ||
	    !derive(keys->type, base_key, encryption_usage, FOR_ENCRYPTION, keys->encryption) ||
	    !derive(keys->type, base_key, encryption_usage, FOR_INTEGRITY, keys->integrity))
		return -EIO;
	return 0;
}

size_t enctype_mac_size(const struct enctype_keys *keys)
{
	return keys->type->mac_size;
}

static EVP_MAC_CTX *new_mac(const struct enctype *type)
{
	const OSSL_PARAM params[] = { mac_param(type), OSSL_PARAM_END };
	EVP_MAC *mac = EVP_MAC_fetch(NULL, mac_name(type), NULL);
	EVP_MAC_CTX *state = mac ? EVP_MAC_CTX_new(mac) : NULL;

	EVP_MAC_free(mac);
	if (state && EVP_MAC_CTX_set_params(state, params))
		return state;
	EVP_MAC_CTX_free(state);
	return NULL;
}

static bool compute_mac(const struct enctype *type, const uint8_t *key, struct slice first,
			struct slice second, uint8_t *mac)
{
	struct workspace *workspace = own_workspace();
	uint8_t whole[EVP_MAX_MD_SIZE];
	EVP_MAC_CTX *state;
	size_t len;

	if (!workspace)
		return false;
	state = workspace->macs[type - types] = workspace->macs[type - types] ?: new_mac(type);
	if (!state || !EVP_MAC_init(state, key, type->mac_key_size, NULL) ||
	    !EVP_MAC_update(state, first.data, first.len) ||
	    !EVP_MAC_update(state, second.data, second.len) ||
	    !EVP_MAC_final(state, whole, &len, sizeof(whole)))
		return false;
	memcpy(mac, whole, type->mac_size);
	return true;
}

static bool check_mac(const struct enctype *type, const uint8_t *key, struct slice first,
		      struct slice second, const uint8_t *mac)
{
	uint8_t right[ENCTYPE_MAX_MAC];

	return compute_mac(type, key, first, second, right) &&
	       CRYPTO_memcmp(right, mac, type->mac_size) == 0;
}

bool enctype_checksum(const struct enctype_keys *keys, struct slice first, struct slice second,
		      uint8_t *mac)
{
	return compute_mac(keys->type, keys->checksum, first, second, mac);
}

bool enctype_verify(const struct enctype_keys *keys, struct slice first, struct slice second,
		    const uint8_t *mac)
{
	return check_mac(keys->type, keys->checksum, first, second, mac);
}

/* Kerberos always swaps the last two blocks, which NIST calls CS3. */
static EVP_CIPHER_CTX *new_cipher(const struct enctype *type)
{
	const OSSL_PARAM params[] = {
		text_param(OSSL_CIPHER_PARAM_CTS_MODE, OSSL_CIPHER_CTS_MODE_CS3),
		OSSL_PARAM_END,
	};
	EVP_CIPHER *cipher = EVP_CIPHER_fetch(NULL, type->stealing_cipher, NULL);
	EVP_CIPHER_CTX *state = EVP_CIPHER_CTX_new();
	bool done = cipher && state && EVP_CipherInit_ex2(state, cipher, NULL, NULL, true, params);

	EVP_CIPHER_free(cipher);
	if (done)
		return state;
	EVP_CIPHER_CTX_free(state);
	return NULL;
}

static bool run_cipher(const struct enctype_keys *keys, bool encrypt, uint8_t *data, size_t len)
{
	struct workspace *workspace = own_workspace();
	ptrdiff_t index = keys->type - types;
	EVP_CIPHER_CTX *state;
	int done;

	assert(len >= ENCTYPE_BLOCK && len <= INT_MAX);
	if (!workspace)
		return false;
	state = workspace->ciphers[index] = workspace->ciphers[index] ?: new_cipher(keys->type);
	return state &&
	       EVP_CipherInit_ex2(state, NULL, keys->encryption, zero_block, encrypt, NULL) &&
	       EVP_CipherUpdate(state, data, &done, data, (int)len) && (size_t)done == len;
}

static bool draw_confounder(uint8_t *to)
{
	struct workspace *workspace = own_workspace();

	if (!workspace)
		return false;
	if (!workspace->confounders_left) {
		arc4random_buf(workspace->confounders, sizeof(workspace->confounders));
		workspace->confounders_left = CONFOUNDERS;
	}
	memcpy(to, workspace->confounders[--workspace->confounders_left], ENCTYPE_BLOCK);
	return true;
}

/* RFC 8009, section 5 has the MAC cover the initial vector, which here is always zero. */
bool enctype_encrypt(const struct enctype_keys *keys, uint8_t *data, size_t len)
{
	const struct enctype *type = keys->type;
	struct slice text = slice_make(data, len);

	if (!draw_confounder(data))
		return false;
	if (type->family == AES_SHA2)
		return run_cipher(keys, true, data, len) &&
		       compute_mac(type, keys->integrity, slice_make(zero_block, ENCTYPE_BLOCK),
				   text, data + len);
	return compute_mac(type, keys->integrity, slice_make(data, 0), text, data + len) &&
	       run_cipher(keys, true, data, len);
}

bool enctype_decrypt(const struct enctype_keys *keys, uint8_t *data, size_t len)
{
	const struct enctype *type = keys->type;
	struct slice text = slice_make(data, len);

	if (type->family == AES_SHA2)
		return check_mac(type, keys->integrity, slice_make(zero_block, ENCTYPE_BLOCK), text,
				 data + len) &&
		       run_cipher(keys, false, data, len);
	return run_cipher(keys, false, data, len) &&
	       check_mac(type, keys->integrity, slice_make(data, 0), text, data + len);
}
