/* A file's delegations in a snapshot. Its lease and its watch stay in the kernel meanwhile. */
#include "nfs/fs/delegated.h"

/* The successor would take the notices of this process's changes for another's. */
void fs_delegations_save(struct snapshot_out *out)
{
	watch_drain(WATCH_PROMPT);
	snapshot_put_fd(out, watch_prompt_queue());
}

int fs_delegations_restore(struct snapshot_in *in)
{
	return watch_inherit_prompt_queue(snapshot_get_fd(in));
}

void fs_delegation_save(struct snapshot_out *out, const struct fs_delegation *delegation)
{
	struct fs_inode *inode = fs_inode_of(delegation->node);
	const struct fs_delegated *file;

	mutex_lock(&inode->mutex);
	file = inode->delegated;
	snapshot_put_reference(out, delegation->node);
	xdr_put_bool(&out->xdr, delegation->writes);
	xdr_put_u32(&out->xdr, file->lease.kind);
	xdr_put_bool(&out->xdr, file->is_contended || file->has_notice);
	mutex_unlock(&inode->mutex);
}

static int restore_file(struct fs_node *node, bool writes, enum lease_kind kind,
			struct fs_delegated **result)
{
	struct fs_delegated *file = delegated_new(node, writes);

	if (!file)
		return -ENOMEM;
	*result = file;
	file->inherited_lease = kind;
	file->lease.fd = writes && kind ? node_hold_open_write_fd(node) : node->read_fd;
	if (writes && kind && file->lease.fd >= 0) {
		fs_writer_add(node);
		file->is_writer = true;
	}
	return watch_inherit(&file->watch, node);
}

int fs_delegation_restore(struct snapshot_in *in, struct fs_delegation *delegation)
{
	struct fs_node *node = snapshot_get_reference(in);
	struct fs_delegated *file;
	enum lease_kind kind;
	bool contended;
	int err;

	delegation->node = node;
	delegation->writes = xdr_get_bool(&in->xdr);
	kind = xdr_get_bounded(&in->xdr, LEASE_ON_ALL);
	contended = xdr_get_bool(&in->xdr);
	if (!node)
		return -ESTALE;
	file = node->info.inode->delegated;
	err = file ? 0 : restore_file(node, delegation->writes, kind, &file);
	if (err)
		return err;
	mutex_lock(&node->info.inode->mutex);
	file->is_contended |= contended;
	delegated_add_locked(file, delegation);
	mutex_unlock(&node->info.inode->mutex);
	return 0;
}

void fs_delegation_resume(struct fs_delegation *delegation)
{
	struct fs_inode *inode = fs_inode_of(delegation->node);
	struct fs_delegated *file;

	mutex_lock(&inode->mutex);
	file = inode->delegated;
	if (file->inherited_lease && !lease_inherit(&file->lease, file->inherited_lease))
		file->is_contended = true;
	file->inherited_lease = LEASE_NONE;
	if (file->is_contended && !delegation->recalled)
		delegated_recall_locked(file, 0);
	mutex_unlock(&inode->mutex);
}
