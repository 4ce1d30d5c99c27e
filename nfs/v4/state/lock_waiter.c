/* Clients that wait for a byte-range lock. */
#include "nfs/base/settings.h"
#include "nfs/state/lock/lock.h"
#include "nfs/v4/state/callback.h"
#include "nfs/v4/state/state.h"

/* CB_NOTIFY_LOCK (RFC 8881, 20.11) is only a hint, since the client also polls. */
static void notify_waiter(struct fs_node *node, const struct lock_owner *owner,
			  const struct lock_range *range, bool timed_out)
{
	struct nfs4_client *client = timed_out ? NULL : nfs4_client_find(owner->client);
	uint8_t operation[NFS4_HANDLE_MAX + NFS4_OPAQUE_MAX + 5 * XDR_UNIT];
	struct xdr_out out = xdr_out_make(operation, sizeof(operation));
	struct fs_handle handle = fs_client_handle(node);

	if (!client)
		return;
	xdr_put_u32(&out, OP_CB_NOTIFY_LOCK);
	xdr_put_opaque(&out, fs_handle_bytes(&handle));
	xdr_put_u64(&out, owner->client);
	xdr_put_opaque(&out, owner->name);
	mutex_lock(&client->mutex);
	nfs4_call_back(client, &(struct nfs4_callback_args){ .operation = xdr_written(&out) });
	mutex_unlock(&client->mutex);
	nfs4_client_put(client);
}

int nfs4_wait_for_lock(struct fs_node *node, const struct lock_owner *owner,
		       const struct lock_range *range)
{
	return lock_wait(node, owner, range, nfs_settings.lease_s * INT64_C(1000), notify_waiter);
}
