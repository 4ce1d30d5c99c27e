#include "nfs/idmap/nss.h"

#include <grp.h>

#include "nfs/base/nss_sources.h"
#include "rpc/util/log.h"
#include "rpc/util/mutex.h"
#include "rpc/util/table.h"

static struct mutex mutex = MUTEX_INIT(RANK_LEAF);
static struct table known_names; /* of the users who have been found by name */

/* Returns whether @name was known before. With @found, it is known from now on. */
static bool was_known(const char *name, bool found)
{
	struct slice key = slice_from_string(name);
	struct table_node *node;
	bool known;

	mutex_lock(&mutex);
	known = table_find(&known_names, key);
	node = found && !known ? malloc(sizeof(*node) + key.len) : NULL;
	if (node &&
	    !table_add(&known_names, node, slice_make(memcpy(node + 1, name, key.len), key.len)))
		free(node);
	mutex_unlock(&mutex);
	return known;
}

static bool source_of_user_is_down(const char *source, bool is_last, const void *name)
{
	nss_getpwnam_r *by_name = nss_source_function(source, "getpwnam_r");
	struct nss_user user;
	enum nss_status status;

	if (!by_name)
		return false;
	status = by_name(name, &user.entry, user.strings, sizeof(user.strings), &errno);
	return status == NSS_STATUS_UNAVAIL || status == NSS_STATUS_TRYAGAIN;
}

static int outcome(const void *found, int err)
{
	if (found)
		return 0;
	if (!err)
		return -ENOENT;
	log_limited(LOG_WARNING, "a source of users or groups in nsswitch.conf is unavailable: %s",
		    strerror(err));
	return -EAGAIN;
}

int nss_user_by_name(const char *name, struct nss_user *user)
{
	struct passwd *found;
	int err = getpwnam_r(name, &user->entry, user->strings, sizeof(user->strings), &found);
	bool vanished = was_known(name, found) && !found && !err;

	/* A source that is listed but not set up is down for good, so it counts only for a known
	 * user. */
	if (vanished && nss_any_source_is_down("passwd", source_of_user_is_down, name))
		return -EAGAIN;
	return outcome(found, err);
}

int nss_user_by_id(uid_t uid, struct nss_user *user)
{
	struct passwd *found;
	int err = getpwuid_r(uid, &user->entry, user->strings, sizeof(user->strings), &found);

	return outcome(found, err);
}

int nss_check_group(gid_t gid)
{
	struct group entry, *found;
	char strings[16 * KiB];
	int err = getgrgid_r(gid, &entry, strings, sizeof(strings), &found);

	/* Only a group that exists can have too many members for the buffer. */
	return err == ERANGE ? 0 : outcome(found, err);
}

static int compare_gids(const void *a, const void *b)
{
	gid_t first = *(const gid_t *)a, second = *(const gid_t *)b;

	return (first > second) - (first < second);
}

/* Returns the new count of @groups, of which the first @listed are in order. */
static size_t add_unavailable(gid_t *groups, size_t listed, struct slice earlier)
{
	size_t count = listed;
	gid_t gid;

	for (size_t at = 0; at < earlier.len && count < NGROUPS_MAX; at += sizeof(gid)) {
		memcpy(&gid, earlier.data + at, sizeof(gid));
		if (!bsearch(&gid, groups, listed, sizeof(gid), compare_gids) &&
		    nss_check_group(gid) == -EAGAIN)
			groups[count++] = gid;
	}
	return count;
}

ssize_t nss_list_groups(const struct nss_user *user, struct slice earlier, size_t head,
			void **value)
{
	uint8_t *bytes = calloc(1, head + NGROUPS_MAX * sizeof(gid_t));
	int listed = NGROUPS_MAX;
	gid_t *groups;
	size_t size;

	if (!bytes)
		return -ENOMEM;
	groups = (gid_t *)(void *)(bytes + head);
	if (getgrouplist(user->entry.pw_name, user->entry.pw_gid, groups, &listed) < 0)
		listed = NGROUPS_MAX;
	qsort(groups, (size_t)listed, sizeof(*groups), compare_gids);
	size = head + add_unavailable(groups, (size_t)listed, earlier) * sizeof(*groups);
	*value = realloc(bytes, size) ?: bytes;
	return (ssize_t)size;
}
