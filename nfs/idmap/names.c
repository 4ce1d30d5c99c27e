/* A key is the kind's letter, and then the id or the name. */
#include "nfs/idmap/names.h"

#include <nfsidmap.h>
#include <pthread.h>
#include <stdlib.h>

#include "nfs/idmap/nss.h"
#include "rpc/upcall/upcall.h"
#include "rpc/util/log.h"

enum {
	MAX_NAME = 1024
};

static struct upcall_cache *names, *ids;
static pthread_once_t library_once = PTHREAD_ONCE_INIT;
static char domain[NFS4_MAX_DOMAIN_LEN];
static int library_err;

/* The library has no locks and sets itself up on first use, so one thread uses all of it first. */
static void start_library(void)
{
	char name[MAX_NAME];
	uid_t uid;

	library_err = nfs4_init_name_mapping(NULL)
			      ?: nfs4_get_default_domain(NULL, domain, sizeof(domain));
	if (library_err) {
		log_error("cannot map NFSv4 owner names; check /etc/idmapd.conf");
		return;
	}
	if (nfs4_uid_to_name(0, domain, name, sizeof(name)) == 0)
		nfs4_name_to_uid(name, &uid);
	log_info("NFSv4 owner names are in the domain %s", domain);
}

static ssize_t resolve_name(struct slice key, void **value)
{
	char name[MAX_NAME];
	uint32_t id;
	int err;

	pthread_once(&library_once, start_library);
	if (library_err)
		return -ENOENT;
	memcpy(&id, key.data + 1, sizeof(id));
	err = key.data[0] == IDMAP_USER ? nfs4_uid_to_name(id, domain, name, sizeof(name))
					: nfs4_gid_to_name(id, domain, name, sizeof(name));
	if (err)
		return err < 0 ? err : -EIO;
	*value = strdup(name);
	return *value ? (ssize_t)strlen(name) : -ENOMEM;
}

static ssize_t resolve_id(struct slice key, void **value)
{
	char *name = (char *)key.data + 1;
	uint32_t id;
	int err;

	pthread_once(&library_once, start_library);
	if (library_err)
		return -ENOENT;
	err = key.data[0] == IDMAP_USER ? nfs4_name_to_uid(name, &id) : nfs4_name_to_gid(name, &id);
	if (err)
		return err == -EINVAL || err > 0 ? -ENOENT : err; /* -EINVAL: another domain's */
	*value = malloc(sizeof(id));
	if (!*value)
		return -ENOMEM;
	memcpy(*value, &id, sizeof(id));
	return sizeof(id);
}

/* libnfsidmap says "no such user" for a source that is down, so the C library is asked too. */
static ssize_t confirm(ssize_t outcome, enum idmap_kind kind, const uint8_t *id_bytes)
{
	struct nss_user user;
	uint32_t id;
	int err;

	if (outcome != -ENOENT)
		return outcome;
	memcpy(&id, id_bytes, sizeof(id));
	err = kind == IDMAP_USER ? nss_user_by_id(id, &user) : nss_check_group(id);
	return err == -EAGAIN ? err : -ENOENT;
}

static ssize_t refresh_name(struct slice key, struct slice last, void **value)
{
	return confirm(resolve_name(key, value), key.data[0], key.data + 1);
}

static ssize_t refresh_id(struct slice key, struct slice last, void **value)
{
	return confirm(resolve_id(key, value), key.data[0], last.data);
}

int idmap_start(void)
{
	static const struct upcall_ops name_ops = { "owner_names", 2, resolve_name, refresh_name };
	static const struct upcall_ops id_ops = { "owner_ids", 2, resolve_id, refresh_id };

	names = upcall_cache_new(&name_ops);
	ids = upcall_cache_new(&id_ops);
	return names && ids ? 0 : -ENOMEM;
}

static int look_up(struct upcall_cache *cache, struct rpc_req *req, enum idmap_kind kind,
		   struct slice question, struct slice *answer)
{
	uint8_t key[1 + MAX_NAME];

	key[0] = kind;
	memcpy(key + 1, question.data, question.len);
	return upcall_get(cache, req, slice_make(key, 1 + question.len), answer);
}

int idmap_name_of(struct rpc_req *req, enum idmap_kind kind, uint32_t id, struct slice *name)
{
	return look_up(names, req, kind, slice_make(&id, sizeof(id)), name);
}

int idmap_id_of(struct rpc_req *req, enum idmap_kind kind, struct slice name, uint32_t *id)
{
	struct slice answer;
	int err;

	if (name.len > MAX_NAME || memchr(name.data, 0, name.len))
		return -ENOENT;
	err = look_up(ids, req, kind, name, &answer);
	if (!err)
		memcpy(id, answer.data, sizeof(*id));
	return err;
}
