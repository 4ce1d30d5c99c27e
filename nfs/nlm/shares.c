/*
 * DOS share reservations. They bind only each other: no NFSv3 operation is tied to an open.
 *
 * One mutex covers them all, and nothing blocks under it.
 */
#include <stdlib.h>

#include "nfs/nlm/private.h"

enum {
	MAX_SHARES = 32768, /* for each host */
};

struct share {
	LIST_ENTRY(share) link;
	struct nlm_host *host;
	struct fs_node *node; /* pinned */
	uint32_t deny, access;
	size_t oh_len;
	uint8_t oh[];
};

LIST_HEAD(share_list, share);

struct shared_file {
	struct fs_inode_id id;
	struct table_node in_table;
	struct share_list shares;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct table files;

static struct shared_file *find_file(struct fs_inode_id id)
{
	return container_or_null(table_find(&files, TABLE_KEY(id)), struct shared_file, in_table);
}

static struct shared_file *add_file(struct fs_inode_id id)
{
	struct shared_file *file = calloc(1, sizeof(*file));

	if (!file)
		return NULL;
	file->id = id;
	if (table_add(&files, &file->in_table, TABLE_KEY(file->id)))
		return file;
	free(file);
	return NULL;
}

static void free_file_if_unused(struct shared_file *file)
{
	if (file && LIST_EMPTY(&file->shares)) {
		table_remove(&files, &file->in_table);
		free(file);
	}
}

static bool is_owned_by(const struct share *share, const struct nlm_host *host, struct slice oh)
{
	return share->host == host && slice_equal(slice_make(share->oh, share->oh_len), oh);
}

static enum nlm_status reserve(struct shared_file *file, struct nlm_host *host,
			       struct fs_node *node, const struct nlm_args *args)
{
	struct slice oh = args->owner.name;
	struct share *share, *own = NULL;

	LIST_FOREACH(share, &file->shares, link) {
		if (is_owned_by(share, host, oh))
			own = share;
		else if (share->deny & args->share_access || share->access & args->share_deny)
			return NLM4_DENIED;
	}
	if (!own) {
		if (host->shares == MAX_SHARES ||
		    !peer_quota_asks(host->machine, RPC_DESCRIPTORS, FS_NODE_DESCRIPTORS) ||
		    !(own = malloc(sizeof(*own) + oh.len)))
			return NLM4_DENIED_NOLOCKS;
		*own = (struct share){ .host = host, .node = fs_node_pin(node), .oh_len = oh.len };
		memcpy(own->oh, oh.data, oh.len);
		LIST_INSERT_HEAD(&file->shares, own, link);
		host->shares++;
		peer_quota_charge(host->machine, RPC_DESCRIPTORS, FS_NODE_DESCRIPTORS);
	}
	own->deny = args->share_deny;
	own->access = args->share_access;
	return NLM4_GRANTED;
}

enum nlm_status nlm_share(struct nlm_host *host, struct fs_node *node, const struct nlm_args *args)
{
	struct shared_file *file;
	enum nlm_status status;

	pthread_mutex_lock(&mutex);
	file = find_file(fs_info(node)->id) ?: add_file(fs_info(node)->id);
	status = file ? reserve(file, host, node, args) : NLM4_DENIED_NOLOCKS;
	free_file_if_unused(file);
	pthread_mutex_unlock(&mutex);
	return status;
}

static void move_to(struct share_list *dropped, struct share *share)
{
	LIST_REMOVE(share, link);
	LIST_INSERT_HEAD(dropped, share, link);
}

/* Outside the mutex, since it may close files. */
static void free_shares(struct share_list *dropped)
{
	struct share *share;

	LIST_FOREACH_SAFE(share, dropped, link) {
		share->host->shares--;
		peer_quota_credit(share->host->machine, RPC_DESCRIPTORS, FS_NODE_DESCRIPTORS);
		fs_node_unpin(share->node);
		free(share);
	}
}

enum nlm_status nlm_unshare(struct nlm_host *host, struct fs_node *node,
			    const struct nlm_args *args)
{
	struct share_list dropped = { 0 };
	struct shared_file *file;
	struct share *share;

	pthread_mutex_lock(&mutex);
	file = find_file(fs_info(node)->id);
	if (file) {
		LIST_FOREACH_SAFE(share, &file->shares, link) {
			if (is_owned_by(share, host, args->owner.name))
				move_to(&dropped, share);
		}
	}
	free_file_if_unused(file);
	pthread_mutex_unlock(&mutex);
	free_shares(&dropped);
	return NLM4_GRANTED;
}

void nlm_shares_drop(struct nlm_host *host, bool only_retired)
{
	struct share_list dropped = { 0 };
	struct share *share;

	if (!host->shares)
		return;
	pthread_mutex_lock(&mutex);
	TABLE_FOREACH(node, &files) {
		struct shared_file *file = container_of(node, struct shared_file, in_table);

		LIST_FOREACH_SAFE(share, &file->shares, link) {
			if (share->host == host &&
			    (!only_retired || fs_export_retired(fs_info(share->node)->exp)))
				move_to(&dropped, share);
		}
		free_file_if_unused(file);
	}
	pthread_mutex_unlock(&mutex);
	free_shares(&dropped);
}

void nlm_each_share(void (*visit)(const struct nlm_share_info *share, void *arg), void *arg)
{
	struct share *share;

	pthread_mutex_lock(&mutex);
	TABLE_FOREACH(node, &files) {
		LIST_FOREACH(share, &container_of(node, struct shared_file, in_table)->shares, link)
			visit(&(struct nlm_share_info){ share->host->number, share->node,
							share->access, share->deny },
			      arg);
	}
	pthread_mutex_unlock(&mutex);
}
