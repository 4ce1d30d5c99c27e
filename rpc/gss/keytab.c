/* Whether a keytab can serve NFS, and if not, why. */
#include <krb5.h>
#include <stdio.h>

#include "rpc/gss/private.h"

static bool is_ours(krb5_const_principal principal)
{
	return principal->length == 2 &&
	       slice_equal(slice_make(principal->data[0].data, principal->data[0].length),
			   slice_from_string(RPCSEC_SERVICE));
}

/* KRB5_KT_END if there is none. */
static krb5_error_code find_key(krb5_context library, krb5_keytab keytab)
{
	krb5_keytab_entry entry;
	krb5_kt_cursor cursor;
	krb5_error_code err = krb5_kt_start_seq_get(library, keytab, &cursor);
	bool found = false;

	if (err)
		return err;
	while (!found && !(err = krb5_kt_next_entry(library, keytab, &entry, &cursor))) {
		found = is_ours(entry.principal);
		krb5_free_keytab_entry_contents(library, &entry);
	}
	krb5_kt_end_seq_get(library, keytab, &cursor);
	return err;
}

static void explain(krb5_context library, krb5_error_code err, const char *path,
		    struct rpcsec_complaint *why_not)
{
	const char *cause = krb5_get_error_message(library, err);

	if (!library)
		snprintf(why_not->text, sizeof(why_not->text), "cannot use krb5.conf: %s", cause);
	else if (err == KRB5_KT_END)
		snprintf(why_not->text, sizeof(why_not->text),
			 "the keytab %s has no key for an nfs/NAME principal", path);
	else
		snprintf(why_not->text, sizeof(why_not->text), "cannot read the keytab %s: %s",
			 path, cause);
	krb5_free_error_message(library, cause);
}

bool rpcsec_check_keytab(const char *path, struct rpcsec_complaint *why_not)
{
	krb5_context library = NULL;
	krb5_keytab keytab = NULL;
	krb5_error_code err = krb5_init_context(&library) ?: krb5_kt_resolve(library, path, &keytab)
					      ?: find_key(library, keytab);

	if (err)
		explain(library, err, path, why_not);
	if (keytab)
		krb5_kt_close(library, keytab);
	krb5_free_context(library);
	return !err;
}
