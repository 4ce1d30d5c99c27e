/*
 * Kerberos for the wire harness. The KDC starts at the first call here, and the daemon finds the
 * realm in the usual files of the test's own /etc. Its principals are alice, bob, carol, root,
 * brief, stranger (who is no local user) and host/alpha; nfs/lab1; and nfs/elsewhere, whose key
 * the daemon lacks.
 */
#pragma once

#include "tests/client/kerberos.h"
#include "tests/harness/harness.h"

#define SERVICE	    "nfs/lab1"
#define ALL_FLAVORS "*(rw,sec=krb5:krb5i:krb5p)"

#define FOR_EACH_FLAVOR(flavor) \
	for (enum kerberos_flavor flavor = KRB5; (flavor) <= KRB5P; (flavor)++)

/* Installs the realm, with @libdefaults added to krb5.conf, and calls export_to(). */
void realm_export_to(const char *clients, const char *libdefaults);

/* A context that the server has not seen, and one that it has accepted. They are never freed. */
struct kerberos *ticket_for(const char *principal, const char *service);
struct kerberos *context_of(const char *principal);

/* Makes `client` call as @principal, under a new context. */
struct kerberos *become_principal(const char *principal, enum kerberos_flavor flavor);

void assert_denied(struct call *call, enum auth_stat why);
