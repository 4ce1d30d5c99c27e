#include "tests/gss/realm.h"

#include <stdlib.h>

enum {
	MAX_CONTEXTS = 256
};

static void install(const char *from, const char *to, const char *more)
{
	struct buffer content = local_read(server_path(server, from).s);

	buffer_append(&content, more, strlen(more));
	unlink(to);
	local_write(to, slice_make(content.data, content.len), 0600);
	free(content.data);
}

static void start_realm(void)
{
	struct text dir = server_path(server, "realm");
	const char *top = getenv("PWD"); /* where the test was started */

	kerberos_start_kdc(top, dir.s, "alice bob carol root brief stranger host/alpha " SERVICE);
	kerberos_administer("addprinc -randkey nfs/elsewhere");
	kerberos_administer("setstr " SERVICE " session_enctypes aes,camellia,rc4");
	must(unsetenv("KRB5_CONFIG"));
}

void realm_export_to(const char *clients, const char *libdefaults)
{
	if (!local_exists(server_path(server, "realm").s))
		start_realm();
	install("realm/krb5.conf", "/etc/krb5.conf", libdefaults);
	install("realm/server.keytab", "/etc/krb5.keytab", "");
	export_to(clients);
}

struct kerberos *ticket_for(const char *principal, const char *service)
{
	static struct kerberos *volatile contexts[MAX_CONTEXTS];
	static size_t count;

	expect(count < MAX_CONTEXTS, "too many contexts");
	return contexts[count++] = kerberos_new(principal, service, 0);
}

struct kerberos *context_of(const char *principal)
{
	struct kerberos *context = ticket_for(principal, SERVICE);

	assert_int_equal(kerberos_establish(context, client), 0);
	return context;
}

struct kerberos *become_principal(const char *principal, enum kerberos_flavor flavor)
{
	client->cred = cred_kerberos(context_of(principal), flavor);
	return client->cred.kerberos;
}

void assert_denied(struct call *call, enum auth_stat why)
{
	assert_int_equal(call_try(call), RPC_AUTHERROR);
	assert_int_equal(call->error.re_why, why);
}
