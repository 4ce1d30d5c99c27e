/*
 * Users and groups from the name service, for upcall threads.
 *
 * The C library reports only what the last source in nsswitch.conf said. If that source is down,
 * these return -EAGAIN. If an earlier one is, only a name that has been found before gets -EAGAIN.
 * The rest get -ENOENT, so -ENOENT is no proof that a user who was known has gone.
 */
#pragma once

#include <pwd.h>

#include "rpc/util/base.h"

struct nss_user {
	struct passwd entry;
	char strings[16 * KiB];
};

int nss_user_by_name(const char *name, struct nss_user *user);
int nss_user_by_id(uid_t uid, struct nss_user *user);
int nss_check_group(gid_t gid);

/*
 * Returns the size of a malloc()ed *@value, or -ENOMEM. It has @head bytes for the caller, and
 * then the gid of each of @user's groups. Those of the @earlier gids whose source is down are
 * included, because the C library leaves them out without a word.
 */
ssize_t nss_list_groups(const struct nss_user *user, struct slice earlier, size_t head,
			void **value);
