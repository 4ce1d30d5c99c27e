/* An inode counts its shares by mode, so a check that passes takes the same time however many. */
#include "nfs/state/shares.h"

struct mode_counts {
	long read, write;
};

struct share_file {
	struct mode_counts access, deny;
	LIST_HEAD(, share) list;
};

static uint32_t counted_bits(const struct mode_counts *counts)
{
	return (counts->read ? SHARE_READ : 0) | (counts->write ? SHARE_WRITE : 0);
}

static void recount(struct mode_counts *counts, uint32_t from, uint32_t to)
{
	counts->read += !!(to & SHARE_READ) - !!(from & SHARE_READ);
	counts->write += !!(to & SHARE_WRITE) - !!(from & SHARE_WRITE);
}

/* No lapsed client is expired for a request that a live one would refuse anyway. */
static int find_conflict(const struct share_file *shares, const struct share *exempt,
			 uint32_t access, uint32_t deny, struct share_blocker *blocker)
{
	const struct share *other;

	*blocker = (struct share_blocker){ 0 };
	if (!shares ||
	    !(access & counted_bits(&shares->deny) || deny & counted_bits(&shares->access)))
		return 0;
	LIST_FOREACH(other, &shares->list, in_inode) {
		if (other == exempt || !(access & other->deny || deny & other->access))
			continue;
		if (!other->ops || !other->ops->has_lapsed(other)) {
			blocker->ops = NULL;
			return -EBUSY;
		}
		*blocker = (struct share_blocker){ other->ops, other->client };
	}
	return blocker->ops ? -EBUSY : 0;
}

static int link_share(struct share *share, struct fs_inode *inode)
{
	struct share_file *shares = inode->shares ?: calloc(1, sizeof(*shares));

	if (!shares)
		return -ENOMEM;
	inode->shares = shares;
	share->inode = inode;
	LIST_INSERT_HEAD(&shares->list, share, in_inode);
	return 0;
}

static void unlink_share(struct share *share)
{
	struct share_file *shares = share->inode->shares;

	LIST_REMOVE(share, in_inode);
	if (LIST_EMPTY(&shares->list)) {
		share->inode->shares = NULL;
		free(shares);
	}
	share->inode = NULL;
}

/* Under the inode's mutex. It can fail only for a share that holds nothing yet. */
static int set_modes(struct share *share, struct fs_inode *inode, uint32_t access, uint32_t deny)
{
	int err = share->inode ? 0 : link_share(share, inode);

	if (err)
		return err;
	recount(&inode->shares->access, share->access, access);
	recount(&inode->shares->deny, share->deny, deny);
	share->access = access;
	share->deny = deny;
	if (!access && !deny)
		unlink_share(share);
	return 0;
}

int share_extend(struct share *share, const struct fs_node *node, uint32_t access, uint32_t deny,
		 struct share_blocker *blocker)
{
	struct fs_inode *inode = fs_inode_of(node);
	int err;

	mutex_lock(&inode->mutex);
	err = find_conflict(inode->shares, NULL, access, deny, blocker)
		      ?: set_modes(share, inode, share->access | access, share->deny | deny);
	mutex_unlock(&inode->mutex);
	return err;
}

int share_replace(struct share *share, const struct fs_node *node, uint32_t access, uint32_t deny,
		  struct share_blocker *blocker)
{
	struct fs_inode *inode = fs_inode_of(node);
	int err;

	mutex_lock(&inode->mutex);
	err = find_conflict(inode->shares, share, access, deny, blocker)
		      ?: set_modes(share, inode, access, deny);
	mutex_unlock(&inode->mutex);
	return err;
}

void share_reduce(struct share *share, uint32_t access, uint32_t deny)
{
	struct fs_inode *inode = share->inode;

	if (!inode)
		return;
	mutex_lock(&inode->mutex);
	set_modes(share, inode, share->access & access, share->deny & deny);
	mutex_unlock(&inode->mutex);
}

bool share_is_held_by_other(const struct fs_node *node, uint64_t client, uint32_t access,
			    uint32_t deny)
{
	struct fs_inode *inode = fs_inode_of(node);
	const struct share_file *shares;
	const struct share *share = NULL;

	mutex_lock(&inode->mutex);
	shares = inode->shares;
	if (shares &&
	    (access & counted_bits(&shares->access) || deny & counted_bits(&shares->deny))) {
		LIST_FOREACH(share, &shares->list, in_inode) {
			if ((!share->ops || share->client != client) &&
			    (share->access & access || share->deny & deny))
				break;
		}
	}
	mutex_unlock(&inode->mutex);
	return share;
}

int share_expire_blocker(const struct share_blocker *blocker, struct waiter *waiter)
{
	return blocker->ops ? blocker->ops->expire(blocker->client, waiter) : -EBUSY;
}

int share_check_io(const struct fs_node *node, uint32_t access, struct waiter *waiter)
{
	struct fs_inode *inode = fs_inode_of(node);

	while (inode->shares) {
		struct share_blocker blocker;
		int err;

		mutex_lock(&inode->mutex);
		err = find_conflict(inode->shares, NULL, access, 0, &blocker);
		mutex_unlock(&inode->mutex);
		if (!err)
			break;
		err = share_expire_blocker(&blocker, waiter);
		if (err)
			return err;
	}
	return 0;
}
