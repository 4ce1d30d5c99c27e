/* RPCSEC_GSS (RFC 2203) with Kerberos 5, on MIT GSS-API and libcrypto. */
#pragma once

#include "rpc/proto/dispatch.h"
#include "rpc/proto/wire.h"
#include "rpc/util/snapshot.h"

/*
 * Until this is called the flavor is refused. The keytab is read afresh for each new context, so it
 * need not exist yet. Call it once, from a thread with the daemon's own credentials.
 */
int rpcsec_start(const char *keytab, unsigned int max_contexts);
bool rpcsec_is_started(void);

/* Any contexts beyond it go when the next one is made. Any thread. */
void rpcsec_set_max_contexts(unsigned int max_contexts);

struct rpcsec_complaint {
	char text[768];
};

/* Whether a keytab has a key for an "nfs" principal. Needs the daemon's own credentials. */
bool rpcsec_check_keytab(const char *path, struct rpcsec_complaint *why_not);

/*
 * The name of the user that krb5.conf's auth_to_local rules make of @principal. -ENOENT if
 * they make none that fits, and -EIO if they cannot be read. For upcall threads.
 */
int rpcsec_local_name(const char *principal, char *user, size_t size);

size_t rpcsec_context_count(void);

extern const struct snapshot_section rpcsec_section;
