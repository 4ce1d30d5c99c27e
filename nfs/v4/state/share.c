/*
 * Share reservations: RFC 7530, 9.9. Each inode that is open has a count of the opens that read,
 * write and deny, so that a check takes the same time however many there are.
 */
#include <stdlib.h>

#include "nfs/v4/state/state.h"

enum {
	SHARDS = 64
};

struct tally {
	int64_t read, write;
};

struct nfs4_inode {
	struct table_node node;
	struct fs_inode_id id;
	struct tally access, deny;
	LIST_HEAD(, nfs4_state) opens;
};

static struct shard {
	_Alignas(CACHE_LINE) pthread_mutex_t lock;
	struct table inodes;
} shards[SHARDS];

void nfs4_reservations_start(void)
{
	for (size_t i = 0; i < SHARDS; i++)
		pthread_mutex_init(&shards[i].lock, NULL);
}

static struct shard *lock_shard(struct fs_inode_id id)
{
	struct shard *shard = &shards[id.ino % SHARDS];

	pthread_mutex_lock(&shard->lock);
	return shard;
}

static struct nfs4_inode *find(const struct shard *shard, struct fs_inode_id id)
{
	return container_or_null(table_find(&shard->inodes, TABLE_KEY(id)), struct nfs4_inode,
				 node);
}

static uint32_t tally_bits(const struct tally *tally)
{
	return (tally->read ? NFS4_SHARE_READ : 0) | (tally->write ? NFS4_SHARE_WRITE : 0);
}

static void tally_move(struct tally *tally, uint32_t *bits, uint32_t to)
{
	tally->read += !!(to & NFS4_SHARE_READ) - !!(*bits & NFS4_SHARE_READ);
	tally->write += !!(to & NFS4_SHARE_WRITE) - !!(*bits & NFS4_SHARE_WRITE);
	*bits = to;
}

/* There is no exception for the owner's own open. */
static bool conflicts(const struct nfs4_inode *inode, uint32_t access, uint32_t deny,
		      uint64_t *blocker)
{
	const struct nfs4_state *open;

	*blocker = 0;
	if (!inode || !(access & tally_bits(&inode->deny) || deny & tally_bits(&inode->access)))
		return false;
	LIST_FOREACH(open, &inode->opens, of_inode) {
		if (!(access & open->deny || deny & open->access))
			continue;
		*blocker = nfs4_client_is_silent(open->client) ? open->client->id : 0;
		if (!*blocker)
			break;
	}
	return true;
}

static struct nfs4_inode *inode_new(struct shard *shard, struct fs_inode_id id)
{
	struct nfs4_inode *inode = calloc(1, sizeof(*inode));

	if (!inode)
		return NULL;
	inode->id = id;
	if (table_add(&shard->inodes, &inode->node, TABLE_KEY(inode->id)))
		return inode;
	free(inode);
	return NULL;
}

nfs4_status_t nfs4_reservation_extend(struct nfs4_state *open, uint32_t access, uint32_t deny,
				      uint64_t *blocker)
{
	struct shard *shard = lock_shard(open->key.of);
	struct nfs4_inode *inode = open->inode ?: find(shard, open->key.of);
	nfs4_status_t status = NFS_OK;

	if (conflicts(inode, access, deny, blocker)) {
		status = NFS4ERR_SHARE_DENIED;
	} else if (!inode && !(inode = inode_new(shard, open->key.of))) {
		status = NFSERR_DELAY;
	} else {
		if (!open->inode)
			LIST_INSERT_HEAD(&inode->opens, open, of_inode);
		open->inode = inode;
		tally_move(&inode->access, &open->access, open->access | access);
		tally_move(&inode->deny, &open->deny, open->deny | deny);
	}
	pthread_mutex_unlock(&shard->lock);
	return status;
}

void nfs4_reservation_reduce(struct nfs4_state *open, uint32_t access, uint32_t deny)
{
	struct nfs4_inode *inode = open->inode;
	struct shard *shard;

	if (!inode)
		return;
	shard = lock_shard(inode->id);
	tally_move(&inode->access, &open->access, open->access & access);
	tally_move(&inode->deny, &open->deny, open->deny & deny);
	if (!open->access) {
		LIST_REMOVE(open, of_inode);
		open->inode = NULL;
	}
	if (LIST_EMPTY(&inode->opens)) {
		table_remove(&shard->inodes, &inode->node);
		free(inode);
	}
	pthread_mutex_unlock(&shard->lock);
}

bool nfs4_reservation_denies(struct fs_inode_id id, uint32_t access)
{
	uint64_t blocker;
	bool denied;

	do {
		struct shard *shard = lock_shard(id);

		denied = conflicts(find(shard, id), access, 0, &blocker);
		pthread_mutex_unlock(&shard->lock);
	} while (blocker && nfs4_client_make_way(blocker));
	return denied;
}
