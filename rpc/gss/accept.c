/*
 * Creating contexts: RFC 2203, 5.2. It reads the keytab, so it is an upcall, whose key is the
 * client's token and whose answer is the reply.
 *
 * Kerberos needs one round trip, so no half-made context is ever kept. Nor is there a replay cache
 * for tokens: every call signs its context's handle, which is random, so a replayed token yields a
 * context in which no recorded call is valid.
 */
#include <krb5.h>
#include <stdio.h>
#include <stdlib.h>

#include "rpc/gss/private.h"
#include "rpc/sched/reply.h"
#include "rpc/upcall/upcall.h"
#include "rpc/util/log.h"

enum {
	THREADS = 4,
	RESULTS_ROOM = 256, /* apart from the token */
};

/* One attempt to accept a token. */
struct attempt {
	OM_uint32 major, minor;
	gss_buffer_desc token;		/* for the client */
	struct rpcsec_context *context; /* a reference, if it succeeded */
	struct rpcsec_complaint complaint;
};

static struct upcall_cache *_Atomic upcalls;
static const char *keytab_path;

static const char *remedy_for(OM_uint32 minor)
{
	switch ((krb5_error_code)minor) {
	case KRB5KRB_AP_ERR_SKEW:
	case KRB5KRB_AP_ERR_TKT_NYV:
		return "; the clocks of the client, the KDC and this machine must agree";
	case KRB5KRB_AP_WRONG_PRINC:
	case KRB5KRB_AP_ERR_NOT_US:
	case KRB5KRB_AP_ERR_NOKEY:
	case KRB5KRB_AP_ERR_BADKEYVER:
	case KRB5KRB_AP_ERR_BAD_INTEGRITY:
		return "; the keytab needs the current key of nfs/NAME, for the name that the "
		       "client mounts";
	default:
		return "";
	}
}

/* The library keeps the details of a failure for its thread, until the next. */
static void complain(struct rpcsec_complaint *complaint, OM_uint32 major, OM_uint32 minor)
{
	gss_buffer_desc text = GSS_C_EMPTY_BUFFER;
	bool specific = minor && GSS_ROUTINE_ERROR(major) != GSS_S_DEFECTIVE_TOKEN;
	OM_uint32 ignored, more = 0;

	gss_display_status(&ignored, specific ? minor : major,
			   specific ? GSS_C_MECH_CODE : GSS_C_GSS_CODE, GSS_C_NO_OID, &more, &text);
	snprintf(complaint->text, sizeof(complaint->text), "%.*s%s", (int)text.length,
		 (const char *)text.value ?: "", remedy_for(minor));
	gss_release_buffer(&ignored, &text);
}

/* The keys of nfs/ANYTHING, so that a server may have several names, and of no other service. */
static bool acquire_keys(gss_cred_id_t *keys, struct rpcsec_complaint *why_not)
{
	gss_key_value_element_desc options[] = { { "keytab", keytab_path }, { "rcache", "none:" } };
	gss_key_value_set_desc store = { ARRAY_SIZE(options), options };
	gss_buffer_desc service = { strlen(RPCSEC_SERVICE), RPCSEC_SERVICE };
	gss_name_t name = GSS_C_NO_NAME;
	OM_uint32 major, minor;

	/* MIT 1.20 leaks a name each time that it finds no key, which any peer could provoke. */
	if (!rpcsec_check_keytab(keytab_path, why_not))
		return false;
	major = gss_import_name(&minor, &service, GSS_C_NT_HOSTBASED_SERVICE, &name)
			?: gss_acquire_cred_from(&minor, name, GSS_C_INDEFINITE, gss_mech_set_krb5,
						 GSS_C_ACCEPT, &store, keys, NULL, NULL);
	if (major)
		complain(why_not, major, minor);
	gss_release_name(&minor, &name);
	return !major;
}

/* Returns what stands in the way, or NULL once there is a context. */
static const char *establish(struct attempt *attempt, gss_ctx_id_t *gss, gss_name_t client,
			     uint32_t lifetime_s)
{
	gss_buffer_desc name = GSS_C_EMPTY_BUFFER;
	struct token_keys keys;
	OM_uint32 minor;
	int err;

	if (attempt->major != GSS_S_COMPLETE)
		return "the client wants a second round trip, which plain Kerberos does not have";
	err = token_keys_init(&keys, gss);
	if (!err && gss_display_name(&minor, client, &name, NULL) == GSS_S_COMPLETE)
		attempt->context =
			rpcsec_context_add(&keys, slice_make(name.value, name.length), lifetime_s);
	gss_release_buffer(&minor, &name);
	token_keys_fini(&keys);
	if (err == -ENOTSUP)
		return "its encryption type is obsolete; give the nfs principal AES keys";
	if (err)
		return "OpenSSL cannot derive keys of its encryption type";
	return attempt->context ? NULL : "out of memory";
}

static void accept_token(struct attempt *attempt, gss_cred_id_t keys, struct slice token)
{
	gss_buffer_desc input = { token.len, (void *)token.data };
	gss_ctx_id_t gss = GSS_C_NO_CONTEXT;
	gss_name_t client = GSS_C_NO_NAME;
	OM_uint32 lifetime_s, minor;
	const char *obstacle;

	attempt->major = gss_accept_sec_context(&attempt->minor, &gss, keys, &input,
						GSS_C_NO_CHANNEL_BINDINGS, &client, NULL,
						&attempt->token, NULL, &lifetime_s, NULL);
	if (GSS_ERROR(attempt->major)) {
		complain(&attempt->complaint, attempt->major, attempt->minor);
	} else if ((obstacle = establish(attempt, &gss, client, lifetime_s))) {
		attempt->major = GSS_S_FAILURE;
		snprintf(attempt->complaint.text, sizeof(attempt->complaint.text), "%s", obstacle);
	}
	gss_delete_sec_context(&minor, &gss, GSS_C_NO_BUFFER);
	gss_release_name(&minor, &client);
}

/* A reply from its verifier on, with an rpc_gss_init_res. */
static bool put_outcome(struct xdr_out *out, const struct attempt *attempt)
{
	struct rpcsec_context *context = attempt->context;
	struct slice nothing = slice_from_string("");
	uint8_t checksum[TOKEN_MAX_MIC];

	if (context && !rpcsec_sign_number(context, RPCSEC_WINDOW, checksum))
		return false;
	xdr_put_u32(out, context ? RPC_AUTH_GSS : RPC_AUTH_NONE);
	xdr_put_opaque(out,
		       context ? slice_make(checksum, token_suffix_size(&context->keys)) : nothing);
	xdr_put_u32(out, RPC_ACCEPT_SUCCESS);
	xdr_put_opaque(out, context ? TABLE_KEY(context->handle) : nothing);
	xdr_put_u32(out, attempt->major);
	xdr_put_u32(out, attempt->minor);
	xdr_put_u32(out, RPCSEC_WINDOW);
	xdr_put_opaque(out,
		       context ? slice_make(attempt->token.value, attempt->token.length) : nothing);
	return !out->overflow;
}

/* The answer is XDR: a complaint for the log, empty if there is none, and then the outcome. */
static ssize_t encode_answer(const struct attempt *attempt, void **value)
{
	size_t size = sizeof(attempt->complaint) + RESULTS_ROOM + attempt->token.length;
	struct xdr_out out = xdr_out_make(malloc(size), size);

	if (!out.base)
		return -ENOMEM;
	xdr_put_string(&out, attempt->complaint.text);
	if (!put_outcome(&out, attempt)) {
		free(out.base);
		return -EIO;
	}
	*value = out.base;
	return (ssize_t)out.len;
}

static ssize_t resolve_token(struct slice token, void **value)
{
	struct attempt attempt = { .major = GSS_S_NO_CRED };
	gss_cred_id_t keys = GSS_C_NO_CREDENTIAL;
	OM_uint32 minor;
	ssize_t len;

	if (acquire_keys(&keys, &attempt.complaint))
		accept_token(&attempt, keys, token);
	len = encode_answer(&attempt, value);
	if (attempt.context)
		rpcsec_context_put(attempt.context);
	gss_release_buffer(&minor, &attempt.token);
	gss_release_cred(&minor, &keys);
	return len;
}

static int put_answer(struct rpc_req *req, struct slice answer)
{
	struct xdr_in in = xdr_in_make(answer);
	struct slice complaint = xdr_get_opaque(&in, answer.len);
	int err = rpc_reply_reserve(req, xdr_left(&in));

	if (err)
		return err;
	if (complaint.len)
		log_limited(LOG_WARNING, "refused a Kerberos ticket from %s: %.*s",
			    addr_endpoint(&req->peer->addr).text, (int)complaint.len,
			    (const char *)complaint.data);
	rpc_reply_truncate(req, RPC_REPLY_HEAD);
	xdr_put_fixed(&req->reply, in.pos, xdr_left(&in));
	return 0;
}

enum rpc_verdict rpcsec_create(struct rpc_req *req)
{
	struct slice token = xdr_get_opaque(&req->args, UPCALL_MAX_UNCACHED_KEY), answer;
	int err;

	if (req->args.bad)
		return RPC_GARBAGE;
	if (req->gss.proc == RPCSEC_CONTINUE_INIT) {
		rpc_reply_truncate(req, RPC_REPLY_HEAD);
		put_outcome(&req->reply, &(struct attempt){ .major = GSS_S_NO_CONTEXT });
		return RPC_REPLY;
	}
	err = upcall_get(upcalls, req, token, &answer) ?: put_answer(req, answer);
	if (err)
		return err == -EPARKED ? RPC_DEFER : RPC_SYSTEM_ERR;
	return RPC_REPLY;
}

int rpcsec_local_name(const char *principal, char *user, size_t size)
{
	krb5_context library = NULL;
	krb5_principal name = NULL;
	krb5_error_code err = krb5_init_context(&library) ?: krb5_parse_name(library, principal, &name)
					      ?: krb5_aname_to_localname(library, name, (int)size, user);
	bool has_none = err == KRB5_LNAME_NOTRANS || err == KRB5_CONFIG_NOTENUFSPACE;

	if (err && !has_none) {
		const char *cause = krb5_get_error_message(library, err);

		log_limited(LOG_WARNING, "cannot tell which user %s is; check krb5.conf: %s",
			    principal, cause);
		krb5_free_error_message(library, cause);
	}
	krb5_free_principal(library, name);
	krb5_free_context(library);
	if (err)
		return has_none ? -ENOENT : -EIO;
	return 0;
}

bool rpcsec_is_started(void)
{
	return upcalls != NULL;
}

int rpcsec_start(const char *keytab, unsigned int max_contexts)
{
	static const struct upcall_ops ops = { "gss_accept", THREADS, .resolve = resolve_token };
	int err = rpcsec_contexts_start(max_contexts);

	keytab_path = keytab;
	if (err)
		return err;
	upcalls = upcall_uncached_new(&ops);
	if (!upcalls)
		return -ENOMEM;
	rpc_auth_add(&rpcsec_auth_ops);
	return 0;
}
