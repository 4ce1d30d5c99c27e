/* Reading and checking the certificates, and keeping those that are in force. */
#include <openssl/err.h>
#include <sys/stat.h>

#include "rpc/util/mutex.h"
#include "xprt/tls/private.h"

enum {
	MAX_CLIENT_CHAIN = 32 * KiB,
};

atomic_uint tls_generation;

static struct mutex mutex = MUTEX_INIT(RANK_LEAF);
static struct tls_config *current;

struct tls_config *tls_config_get(void)
{
	struct tls_config *config;

	mutex_lock(&mutex);
	config = current;
	if (config)
		config->refs++;
	mutex_unlock(&mutex);
	return config;
}

static void destroy(struct tls_config *config)
{
	SSL_CTX_free(config->context);
	free(config);
}

void tls_config_put(struct tls_config *config)
{
	if (config && --config->refs == 0)
		destroy(config);
}

void tls_config_install(struct tls_config *config)
{
	struct tls_config *old;

	mutex_lock(&mutex);
	old = current;
	current = config;
	mutex_unlock(&mutex);
	tls_generation++;
	tls_config_put(old);
}

static void narrow(struct tls_period *period, const ASN1_TIME *begins, const ASN1_TIME *ends)
{
	period->begins = MAX(period->begins, tls_time(begins));
	if (ends && (!period->ends || tls_time(ends) < period->ends))
		period->ends = tls_time(ends);
}

static void narrow_to_certificate(struct tls_period *period, const X509 *certificate)
{
	narrow(period, X509_get0_notBefore(certificate), X509_get0_notAfter(certificate));
}

static bool is_current(const struct tls_period *period, const char *setting,
		       struct tls_complaint *why_not)
{
	time_t now = time(NULL);
	bool early = now < period->begins, late = period->ends && now > period->ends;

	if (early || late)
		snprintf(why_not->text, sizeof(why_not->text), "%s %s %.32s", setting,
			 early ? "is not valid until" : "expired on",
			 tls_time_text(early ? period->begins : period->ends).text);
	return !early && !late;
}

static bool is_usable(const struct tls_config *config, bool mutual, struct tls_complaint *why_not)
{
	if (!config || (mutual && !config->has_client_ca)) {
		snprintf(why_not->text, sizeof(why_not->text), "%s is not set",
			 config ? "tls_client_ca" : "tls_certificate");
		return false;
	}
	return is_current(&config->certificate, "tls_certificate", why_not) &&
	       (!mutual || is_current(&config->crl, "tls_crl", why_not));
}

bool tls_is_usable(bool mutual, struct tls_complaint *why_not)
{
	struct tls_config *config = tls_config_get();
	bool usable = is_usable(config, mutual, why_not);

	tls_config_put(config);
	return usable;
}

/* The Linux client offers no protocol, and then this is not called. */
static int select_protocol(SSL *ssl, const unsigned char **chosen, unsigned char *len,
			   const unsigned char *offered, unsigned int offered_len, void *unused)
{
	int result = SSL_select_next_proto((unsigned char **)chosen, len, (const uint8_t *)TLS_ALPN,
					   sizeof(TLS_ALPN) - 1, offered, offered_len);

	return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

/* No session is ever resumed, so each connection's certificate is checked afresh. */
static void tune(SSL_CTX *context)
{
	SSL_CTX_set_num_tickets(context, 0);
	SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_IGNORE_UNEXPECTED_EOF);
	SSL_CTX_set_mode(context, SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
					  SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_RELEASE_BUFFERS |
					  SSL_MODE_NO_AUTO_CHAIN);
	SSL_CTX_set_max_cert_list(context, MAX_CLIENT_CHAIN);
	SSL_CTX_set_alpn_select_cb(context, select_protocol, NULL);
}

static bool load_certificate(struct tls_config *config, const char *path,
			     const struct reporter *reporter)
{
	STACK_OF(X509) *chain = NULL;

	if (SSL_CTX_use_certificate_chain_file(config->context, path) != 1)
		return report(reporter, LOG_ERR,
			      "tls_certificate: cannot use %s as a certificate in PEM form: %s",
			      path, tls_error());
	narrow_to_certificate(&config->certificate, SSL_CTX_get0_certificate(config->context));
	SSL_CTX_get0_chain_certs(config->context, &chain);
	for (int i = 0; i < sk_X509_num(chain); i++)
		narrow_to_certificate(&config->certificate, sk_X509_value(chain, i));
	return true;
}

static bool load_key(struct tls_config *config, const char *path, const struct reporter *reporter)
{
	struct stat status;

	if (SSL_CTX_use_PrivateKey_file(config->context, path, SSL_FILETYPE_PEM) != 1 ||
	    SSL_CTX_check_private_key(config->context) != 1)
		return report(
			reporter, LOG_ERR,
			"tls_key: cannot use %s: %s; it must hold the key of tls_certificate, "
			"in PEM form and without a passphrase",
			path, tls_error());
	if (stat(path, &status) == 0 && status.st_mode & S_IROTH)
		report(reporter, LOG_WARNING,
		       "tls_key: every user may read %s; run `chmod o-r` on it", path);
	return true;
}

static bool load_client_ca(struct tls_config *config, const char *path,
			   const struct reporter *reporter)
{
	if (SSL_CTX_load_verify_file(config->context, path) != 1)
		return report(reporter, LOG_ERR,
			      "tls_client_ca: cannot use %s as certificates in PEM form: %s", path,
			      tls_error());
	/* The export is not known yet, so a certificate is asked for and not demanded. */
	SSL_CTX_set_verify(config->context, SSL_VERIFY_PEER, tls_verify);
	config->has_client_ca = true;
	return true;
}

static bool has_trusted_signature(X509_STORE *store, X509_CRL *crl)
{
	STACK_OF(X509) *authorities = X509_STORE_get1_all_certs(store);
	bool found = false;

	for (int i = 0; i < sk_X509_num(authorities) && !found; i++)
		found = X509_CRL_verify(crl, X509_get0_pubkey(sk_X509_value(authorities, i))) == 1;
	sk_X509_pop_free(authorities, X509_free);
	ERR_clear_error();
	return found;
}

/* Returns what is wrong, or NULL. */
static const char *add_crls(struct tls_config *config, STACK_OF(X509_INFO) * items)
{
	X509_STORE *store = SSL_CTX_get_cert_store(config->context);
	bool any = false;

	for (int i = 0; i < sk_X509_INFO_num(items); i++) {
		X509_CRL *crl = sk_X509_INFO_value(items, i)->crl;

		if (!crl)
			continue;
		if (!has_trusted_signature(store, crl))
			return "it holds a list that no authority in tls_client_ca has signed";
		if (!X509_STORE_add_crl(store, crl))
			return tls_error();
		narrow(&config->crl, X509_CRL_get0_lastUpdate(crl), X509_CRL_get0_nextUpdate(crl));
		any = true;
	}
	X509_STORE_set_flags(store, X509_V_FLAG_CRL_CHECK | X509_V_FLAG_CRL_CHECK_ALL);
	return any ? NULL : "it holds no revocation list in PEM form";
}

static bool load_crl(struct tls_config *config, const char *path, const struct reporter *reporter)
{
	BIO *file = BIO_new_file(path, "r");
	STACK_OF(X509_INFO) *items = file ? PEM_X509_INFO_read_bio(file, NULL, NULL, "") : NULL;
	const char *fault = items ? add_crls(config, items) : tls_error();

	sk_X509_INFO_pop_free(items, X509_INFO_free);
	BIO_free(file);
	return !fault || report(reporter, LOG_ERR, "tls_crl: cannot use %s: %s", path, fault);
}

/* Files that have run out while in force must not stop a start, or a reload of the exports. */
static bool check_dates(const struct tls_config *config, const struct reporter *reporter)
{
	struct tls_complaint complaint, unused;
	struct tls_config *old;
	bool worse;

	if (is_usable(config, config->has_client_ca, &complaint))
		return true;
	old = tls_config_get();
	worse = old && is_usable(old, old->has_client_ca, &unused);
	tls_config_put(old);
	report(reporter, worse ? LOG_ERR : LOG_WARNING,
	       "%s; no handshake that needs it can succeed", complaint.text);
	return !worse;
}

static bool check_needs(const char *name, const char *value, const char *needed_name,
			const char *needed_value, const struct reporter *reporter)
{
	return !*value || *needed_value ||
	       report(reporter, LOG_ERR, "%s needs %s; set that too", name, needed_name);
}

static bool check_settings(const struct tls_settings *set, const struct reporter *to)
{
	return check_needs("tls_certificate", set->certificate, "tls_key", set->key, to) &&
	       check_needs("tls_key", set->key, "tls_certificate", set->certificate, to) &&
	       check_needs("tls_client_ca", set->client_ca, "tls_certificate", set->certificate,
			   to) &&
	       check_needs("tls_crl", set->crl, "tls_client_ca", set->client_ca, to);
}

static bool fill(struct tls_config *config, const struct tls_settings *settings,
		 const struct reporter *reporter)
{
	ERR_clear_error();
	config->context = tls_context_new(TLS_server_method());
	if (!config->context)
		return report(reporter, LOG_ERR, "cannot set up TLS: %s", tls_error());
	tune(config->context);
	return load_certificate(config, settings->certificate, reporter) &&
	       load_key(config, settings->key, reporter) &&
	       (!*settings->client_ca || load_client_ca(config, settings->client_ca, reporter)) &&
	       (!*settings->crl || load_crl(config, settings->crl, reporter)) &&
	       check_dates(config, reporter);
}

bool tls_config_load(const struct tls_settings *settings, struct tls_config **config,
		     const struct reporter *reporter)
{
	struct tls_config *fresh;

	*config = NULL;
	if (!check_settings(settings, reporter))
		return false;
	if (!*settings->certificate)
		return true;
	fresh = calloc(1, sizeof(*fresh));
	if (!fresh)
		return report(reporter, LOG_ERR, "cannot set up TLS: out of memory");
	fresh->refs = 1;
	if (fill(fresh, settings, reporter))
		*config = fresh;
	else
		destroy(fresh);
	return *config != NULL;
}
