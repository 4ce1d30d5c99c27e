#include "xprt/tls/openssl.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

/* RFC 9289, 7.3. */
#define PURPOSE_RPC_CLIENT "1.3.6.1.5.5.7.3.33"
#define PURPOSE_RPC_SERVER "1.3.6.1.5.5.7.3.34"

static bool has_purpose(X509 *certificate, const char *wanted)
{
	EXTENDED_KEY_USAGE *purposes = X509_get_ext_d2i(certificate, NID_ext_key_usage, NULL, NULL);
	bool found = false;

	for (int i = 0; i < sk_ASN1_OBJECT_num(purposes) && !found; i++) {
		char oid[sizeof(PURPOSE_RPC_CLIENT) + 1] = "";

		OBJ_obj2txt(oid, sizeof(oid), sk_ASN1_OBJECT_value(purposes, i), true);
		found = strcmp(oid, wanted) == 0;
	}
	EXTENDED_KEY_USAGE_free(purposes);
	return found;
}

/* OpenSSL knows only the purposes of the web's clients and servers. */
static bool is_meant_for_rpc(X509_STORE_CTX *check)
{
	const SSL *ssl = X509_STORE_CTX_get_ex_data(check, SSL_get_ex_data_X509_STORE_CTX_idx());
	X509 *certificate = X509_STORE_CTX_get_current_cert(check);

	if (X509_STORE_CTX_get_error_depth(check) == 0 &&
	    !(X509_get_key_usage(certificate) & KU_DIGITAL_SIGNATURE))
		return false;
	return has_purpose(certificate,
			   SSL_is_server(ssl) ? PURPOSE_RPC_CLIENT : PURPOSE_RPC_SERVER);
}

int tls_verify(int good, X509_STORE_CTX *check)
{
	int error = X509_STORE_CTX_get_error(check);

	if (good)
		return true;
	/* An authority is checked against its issuer's revocation list only if that is at hand. */
	if ((error == X509_V_ERR_UNABLE_TO_GET_CRL && X509_STORE_CTX_get_error_depth(check) > 0) ||
	    (error == X509_V_ERR_INVALID_PURPOSE && is_meant_for_rpc(check))) {
		X509_STORE_CTX_set_error(check, X509_V_OK);
		return true;
	}
	return false;
}

static int refuse_to_prompt(char *passphrase, int size, int encrypting, void *unused)
{
	return -1;
}

SSL_CTX *tls_context_new(const SSL_METHOD *method)
{
	SSL_CTX *context = SSL_CTX_new(method);

	if (!context)
		return NULL;
	SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
	SSL_CTX_set_default_passwd_cb(context, refuse_to_prompt);
	X509_STORE_set_flags(SSL_CTX_get_cert_store(context), X509_V_FLAG_PARTIAL_CHAIN);
	return context;
}

const char *tls_error(void)
{
	unsigned long error = ERR_peek_error();

	ERR_clear_error();
	if (ERR_SYSTEM_ERROR(error))
		return strerror(ERR_GET_REASON(error));
	return ERR_reason_error_string(error) ?: "unknown error";
}

struct tls_text tls_name_text(const X509_NAME *name)
{
	struct tls_text text = { "" };
	BIO *memory = BIO_new(BIO_s_mem());

	if (memory && X509_NAME_print_ex(memory, name, 0, XN_FLAG_RFC2253) > 0)
		BIO_read(memory, text.text, sizeof(text.text) - 1);
	BIO_free(memory);
	return text;
}

time_t tls_time(const ASN1_TIME *time)
{
	struct tm fields;

	return time && ASN1_TIME_to_tm(time, &fields) ? timegm(&fields) : 0;
}

struct tls_text tls_time_text(time_t time)
{
	struct tls_text text = { "" };
	struct tm fields;

	if (gmtime_r(&time, &fields))
		strftime(text.text, sizeof(text.text), "%F %T UTC", &fields);
	return text;
}
