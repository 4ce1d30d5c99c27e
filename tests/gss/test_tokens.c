/*
 * Our per-message tokens against MIT's, for each encryption type, at either end of a context.
 *
 * Run: cell check host asan
 * Run: cell full host tsan
 */
#include <gssapi/gssapi_ext.h>
#include <gssapi/gssapi_krb5.h>
#include <pthread.h>

#include "rpc/gss/token.h"
#include "rpc/util/xdr.h"
#include "tests/client/kerberos.h"
#include "tests/client/test.h"

enum {
	EVERY_LENGTH_TO = 150, /* past two blocks of SHA-1, and one of SHA-384 */
	RANDOM_LENGTHS = 20,
	LONGEST = 1 * MiB + 1000,
	FLAGS_AT = 2,
	EXTRA_COUNT_AT = 4,
	ROTATION_AT = 6,
	NUMBER_AT = 8,
	THREADS = 4,
	TOKENS_EACH = 200,
};

static const int32_t enctypes[] = {
	ENCTYPE_AES128_CTS_HMAC_SHA1_96,    ENCTYPE_AES256_CTS_HMAC_SHA1_96,
	ENCTYPE_AES128_CTS_HMAC_SHA256_128, ENCTYPE_AES256_CTS_HMAC_SHA384_192,
	ENCTYPE_CAMELLIA128_CTS_CMAC,	    ENCTYPE_CAMELLIA256_CTS_CMAC,
};

/* Only mutual authentication gives the acceptor a subkey. */
static const struct role {
	bool we_accept, mutual;
} roles[] = { { true, true }, { true, false }, { false, true } };

/* A context, with our code at one end and MIT's at the other. */
static struct pair {
	struct token_keys ours;
	gss_ctx_id_t mit;
} pairs[ARRAY_SIZE(enctypes) * ARRAY_SIZE(roles)];

static const struct pair *const pairs_end = pairs + ARRAY_SIZE(pairs);

static char *scratch;
static uint64_t random_state;
static uint8_t plain[LONGEST];

static OM_uint32 initiate(const struct kerberos *user, gss_ctx_id_t *gss, bool mutual,
			  gss_buffer_t input, gss_buffer_t output)
{
	OM_uint32 minor;

	return gss_init_sec_context(&minor, user->cred, gss, user->service, gss_mech_krb5,
				    mutual ? GSS_C_MUTUAL_FLAG : 0, 0, NULL, input, NULL, output,
				    NULL, NULL);
}

static void establish(struct pair *pair, const struct kerberos *user, struct role role)
{
	gss_ctx_id_t initiator = GSS_C_NO_CONTEXT, acceptor = GSS_C_NO_CONTEXT;
	gss_buffer_desc request, reply, none;
	OM_uint32 minor;

	assert_false(GSS_ERROR(initiate(user, &initiator, role.mutual, NULL, &request)));
	assert_false(gss_accept_sec_context(&minor, &acceptor, NULL, &request, NULL, NULL, NULL,
					    &reply, NULL, NULL, NULL));
	if (role.mutual)
		assert_false(initiate(user, &initiator, true, &reply, &none));
	gss_release_buffer(&minor, &request);
	gss_release_buffer(&minor, &reply);
	pair->mit = role.we_accept ? initiator : acceptor;
	assert_int_equal(token_keys_init(&pair->ours, role.we_accept ? &acceptor : &initiator), 0);
}

static int set_up(void **state)
{
	struct pair *pair = pairs;

	scratch = local_scratch();
	random_state = random_seed();
	random_fill(&random_state, plain, sizeof(plain));
	kerberos_start_kdc(".", text("%s/realm", scratch).s, "alice nfs/lab1");
	kerberos_administer("setstr nfs/lab1 session_enctypes aes,camellia");
	must(setenv("KRB5_KTNAME", text("%s/realm/server.keytab", scratch).s, 1));
	must(setenv("KRB5RCACHETYPE", "none", 1));
	for (size_t i = 0; i < ARRAY_SIZE(enctypes); i++) {
		struct kerberos *user = kerberos_new("alice", "nfs/lab1", enctypes[i]);

		for (size_t j = 0; j < ARRAY_SIZE(roles); j++)
			establish(pair++, user, roles[j]);
		kerberos_free(user);
	}
	return 0;
}

static int tear_down(void **state)
{
	local_run((const char *[]){ "rm", "-rf", scratch, NULL });
	free(scratch);
	return 0;
}

/* Tokens have memory of just their size, so that a sanitizer sees any step outside. */
static struct buffer copy_of(const void *data, size_t len)
{
	return (struct buffer){ memcpy(must_allocate(len + !len), data, len), len, len };
}

static struct buffer take_from_mit(gss_buffer_desc *token)
{
	struct buffer copy = copy_of(token->value, token->length);
	OM_uint32 minor;

	gss_release_buffer(&minor, token);
	return copy;
}

static struct buffer mit_sign(const struct pair *pair, size_t len)
{
	gss_buffer_desc message = { len, plain }, token;
	OM_uint32 minor;

	assert_false(gss_get_mic(&minor, pair->mit, 0, &message, &token));
	return take_from_mit(&token);
}

static struct buffer mit_wrap(const struct pair *pair, size_t len, bool encrypt)
{
	gss_buffer_desc message = { len, plain }, token;
	OM_uint32 minor;

	assert_false(gss_wrap(&minor, pair->mit, encrypt, 0, &message, NULL, &token));
	return take_from_mit(&token);
}

static struct buffer our_wrap(struct pair *pair, size_t len)
{
	size_t size = TOKEN_WRAP_PREFIX + len + token_suffix_size(&pair->ours);
	struct buffer token = { must_allocate(size), size, size };

	memcpy(token.data + TOKEN_WRAP_PREFIX, plain, len);
	expect(token_wrap(&pair->ours, token.data, len), "cannot wrap");
	return token;
}

static void assert_mit_unwraps(const struct pair *pair, struct buffer token, size_t len)
{
	gss_buffer_desc input = { token.len, token.data }, message;
	OM_uint32 minor;
	int encrypted;

	assert_false(gss_unwrap(&minor, pair->mit, &input, &message, &encrypted, NULL));
	assert_true(encrypted);
	assert_true(slice_equal(slice_make(message.value, message.length), slice_make(plain, len)));
	gss_release_buffer(&minor, &message);
	free(token.data);
}

static bool we_verify(const struct pair *pair, size_t len, struct buffer mic)
{
	bool good =
		token_verify(&pair->ours, slice_make(plain, len), slice_make(mic.data, mic.len));

	free(mic.data);
	return good;
}

/* Whatever we accept must be the message. */
static bool we_unwrap(const struct pair *pair, struct buffer token, size_t len)
{
	struct slice message;
	bool good = token_unwrap(&pair->ours, token.data, token.len, &message);

	assert_true(!good || slice_equal(message, slice_make(plain, len)));
	free(token.data);
	return good;
}

static void exchange(struct pair *pair, size_t len)
{
	uint8_t mic[TOKEN_MAX_MIC];
	gss_buffer_desc message = { len, plain }, token = { token_suffix_size(&pair->ours), mic };
	OM_uint32 minor;

	assert_true(token_sign(&pair->ours, slice_make(plain, len), mic));
	assert_false(gss_verify_mic(&minor, pair->mit, &message, &token, NULL));
	assert_mit_unwraps(pair, our_wrap(pair, len), len);
	assert_true(we_verify(pair, len, mit_sign(pair, len)));
	assert_true(we_unwrap(pair, mit_wrap(pair, len, true), len));
}

/* Else the other tests would pass on fewer types than they claim. */
static void the_contexts_have_every_type(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
		for (size_t j = 0; j < i; j++)
			assert_int_equal(pairs[i].ours.ours.type == pairs[j].ours.ours.type,
					 i / ARRAY_SIZE(roles) == j / ARRAY_SIZE(roles));
	assert_int_not_equal(pairs[0].ours.flags, pairs[1].ours.flags);
}

static void each_side_accepts_the_others_tokens(void **state)
{
	for (struct pair *pair = pairs; pair < pairs_end; pair++) {
		for (size_t len = 0; len <= EVERY_LENGTH_TO; len++)
			exchange(pair, len);
		for (int i = 0; i < RANDOM_LENGTHS; i++)
			exchange(pair, random_below(&random_state, 20 * KiB));
		exchange(pair, LONGEST - random_below(&random_state, 2000));
	}
}

static struct buffer with_bit_flipped(struct buffer token, size_t bit)
{
	token = copy_of(token.data, token.len);
	token.data[bit / 8] ^= 1 << bit % 8;
	return token;
}

static void an_altered_checksum_is_refused(void **state)
{
	for (struct pair *pair = pairs; pair < pairs_end; pair++) {
		size_t len = 1 + random_below(&random_state, EVERY_LENGTH_TO);
		struct buffer mic = mit_sign(pair, len);

		for (size_t bit = 0; bit < 8 * mic.len; bit++)
			assert_false(we_verify(pair, len, with_bit_flipped(mic, bit)));
		for (size_t cut = 0; cut < mic.len; cut++)
			assert_false(we_verify(pair, len, copy_of(mic.data, cut)));
		assert_false(we_verify(pair, len - 1, copy_of(mic.data, mic.len)));
		assert_true(we_verify(pair, len, mic));
	}
}

/* A rotation by a multiple of the length is no alteration; an odd length has none that is one bit.
 */
static void an_altered_wrapping_is_refused(void **state)
{
	for (struct pair *pair = pairs; pair < pairs_end; pair++) {
		size_t len = random_below(&random_state, EVERY_LENGTH_TO) | 1;
		struct buffer token = mit_wrap(pair, len, true);

		for (size_t bit = 0; bit < 8 * token.len; bit++)
			assert_false(we_unwrap(pair, with_bit_flipped(token, bit), len));
		for (size_t cut = 0; cut < token.len; cut++)
			assert_false(we_unwrap(pair, copy_of(token.data, cut), len));
		assert_true(we_unwrap(pair, token, len));
	}
}

static void reflected_foreign_and_unencrypted_tokens_are_refused(void **state)
{
	for (struct pair *pair = pairs; pair < pairs_end; pair++) {
		const struct pair *other = pair == pairs ? pair + 1 : pair - 1;
		uint8_t mic[TOKEN_MAX_MIC];

		for (uint8_t direction = 0; direction <= 1; direction++) {
			struct buffer token = our_wrap(pair, 100);

			assert_true(token_sign(&pair->ours, slice_make(plain, 100), mic));
			mic[FLAGS_AT] ^= direction;
			token.data[FLAGS_AT] ^= direction;
			assert_false(
				we_verify(pair, 100, copy_of(mic, token_suffix_size(&pair->ours))));
			assert_false(we_unwrap(pair, token, 100));
		}
		assert_false(we_verify(pair, 100, mit_sign(other, 100)));
		assert_false(we_unwrap(pair, mit_wrap(other, 100, true), 100));
		assert_false(we_unwrap(pair, mit_wrap(pair, 100, false), 100));
	}
}

static struct buffer rotated(struct buffer token, uint16_t count)
{
	struct buffer copy = copy_of(token.data, token.len);
	size_t len = token.len - TOKEN_HEADER;

	for (size_t i = 0; i < len; i++)
		copy.data[TOKEN_HEADER + (i + count) % len] = token.data[TOKEN_HEADER + i];
	copy.data[ROTATION_AT] = count >> 8;
	copy.data[ROTATION_AT + 1] = (uint8_t)count;
	return copy;
}

/* MIT makes neither rotation nor filler, as Windows does, but it is asked to accept ours. */
static void any_rotation_is_undone(void **state)
{
	for (struct pair *pair = pairs; pair < pairs_end; pair++) {
		size_t len = random_below(&random_state, EVERY_LENGTH_TO);
		struct buffer token = mit_wrap(pair, len, true), ours = our_wrap(pair, len);

		assert_mit_unwraps(pair, rotated(ours, 28), len);
		for (size_t count = 0; count < 2 * token.len; count++)
			assert_true(we_unwrap(pair, rotated(token, count), len));
		assert_true(we_unwrap(pair, rotated(token, UINT16_MAX), len));
		free(token.data);
		free(ours.data);
	}
}

/* @token is of @len bytes, and was made with @keys. Declares the last @count to be filler. */
static struct buffer with_filler(struct buffer token, const struct enctype_keys *keys, size_t len,
				 uint8_t count)
{
	size_t encrypted = ENCTYPE_BLOCK + len + TOKEN_HEADER;

	assert_true(enctype_decrypt(keys, token.data + TOKEN_HEADER, encrypted));
	token.data[EXTRA_COUNT_AT + 1] = count;
	memcpy(token.data + TOKEN_WRAP_PREFIX + len, token.data, TOKEN_HEADER);
	assert_true(enctype_encrypt(keys, token.data + TOKEN_HEADER, encrypted));
	return token;
}

static void filler_is_dropped(void **state)
{
	const size_t len = 40;

	for (struct pair *pair = pairs; pair < pairs_end; pair++) {
		assert_mit_unwraps(pair,
				   with_filler(our_wrap(pair, len), &pair->ours.ours, len, 16),
				   len - 16);
		for (size_t count = 0; count <= len + 1; count++) {
			struct buffer token = with_filler(mit_wrap(pair, len, true),
							  &pair->ours.theirs, len, count);

			assert_int_equal(we_unwrap(pair, token, len - count), count <= len);
		}
	}
}

static void *wrap_many(void *tokens)
{
	for (int i = 0; i < TOKENS_EACH; i++)
		((struct buffer *)tokens)[i] = our_wrap(pairs, EVERY_LENGTH_TO);
	return NULL;
}

/* The first block of ciphertext depends on the confounder alone. */
static void threads_repeat_no_number_and_no_confounder(void **state)
{
	static struct buffer tokens[THREADS * TOKENS_EACH];
	pthread_t threads[THREADS];

	for (size_t i = 0; i < THREADS; i++)
		assert_false(
			pthread_create(&threads[i], NULL, wrap_many, &tokens[i * TOKENS_EACH]));
	for (size_t i = 0; i < THREADS; i++)
		assert_false(pthread_join(threads[i], NULL));
	for (size_t i = 0; i < ARRAY_SIZE(tokens); i++) {
		for (size_t j = i + 1; j < ARRAY_SIZE(tokens); j++) {
			assert_int_not_equal(load_be64(tokens[i].data + NUMBER_AT),
					     load_be64(tokens[j].data + NUMBER_AT));
			assert_memory_not_equal(tokens[i].data + TOKEN_HEADER,
						tokens[j].data + TOKEN_HEADER, ENCTYPE_BLOCK);
		}
		assert_mit_unwraps(pairs, tokens[i], EVERY_LENGTH_TO);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_contexts_have_every_type),
		cmocka_unit_test(each_side_accepts_the_others_tokens),
		cmocka_unit_test(an_altered_checksum_is_refused),
		cmocka_unit_test(an_altered_wrapping_is_refused),
		cmocka_unit_test(reflected_foreign_and_unencrypted_tokens_are_refused),
		cmocka_unit_test(any_rotation_is_undone),
		cmocka_unit_test(filler_is_dropped),
		cmocka_unit_test(threads_repeat_no_number_and_no_confounder),
	};

	return cmocka_run_group_tests(tests, set_up, tear_down);
}
