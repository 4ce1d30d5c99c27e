/*
 * A name service that knows the user "stranger" and the group "remote", and that is unavailable
 * while the file OUTAGE exists.
 */
#include <errno.h>
#include <grp.h>
#include <nss.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

#include "tests/gss/outage.h"

NSS_DECLARE_MODULE_FUNCTIONS(outage)

static enum nss_status status_if(int known, int *err)
{
	if (access(OUTAGE, F_OK) == 0) {
		*err = ENOENT;
		return NSS_STATUS_UNAVAIL;
	}
	return known ? NSS_STATUS_SUCCESS : NSS_STATUS_NOTFOUND;
}

enum nss_status _nss_outage_getpwuid_r(uid_t uid, struct passwd *user, char *buffer, size_t size,
				       int *err)
{
	*user = (struct passwd){ "stranger", "x", REMOTE_UID, REMOTE_UID, "", "/", "/bin/sh" };
	return status_if(uid == REMOTE_UID, err);
}

enum nss_status _nss_outage_getpwnam_r(const char *name, struct passwd *user, char *buffer,
				       size_t size, int *err)
{
	return _nss_outage_getpwuid_r(strcmp(name, "stranger") == 0 ? REMOTE_UID : 0, user, buffer,
				      size, err);
}

enum nss_status _nss_outage_getgrgid_r(gid_t gid, struct group *group, char *buffer, size_t size,
				       int *err)
{
	static char *members[] = { NULL };

	*group = (struct group){ "remote", "x", REMOTE_GID, members };
	return status_if(gid == REMOTE_GID, err);
}

/* Every user is in the group, unless the file EXPELLED exists. */
enum nss_status _nss_outage_initgroups_dyn(const char *name, gid_t gid, long *count, long *size,
					   gid_t **groups, long limit, int *err)
{
	enum nss_status status = status_if(access(EXPELLED, F_OK) != 0, err);

	if (status == NSS_STATUS_SUCCESS && *count < *size)
		(*groups)[(*count)++] = REMOTE_GID;
	return status;
}
