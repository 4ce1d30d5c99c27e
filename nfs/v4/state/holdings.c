/* What an NFSv4 client holds, besides ordinary opens. */
#include "nfs/state/lock/lock.h"
#include "nfs/v4/state/delegation.h"
#include "nfs/v4/state/record.h"

static void list_locks(struct nfs4_client *client, struct holdings *holdings)
{
	TABLE_FOREACH(node, &client->lock_states) {
		struct nfs4_lock_state *state =
			container_of(node, struct nfs4_lock_state, in_client);
		uint64_t digest = lock_holder_digest(state->holder);

		if (digest)
			holdings_add(holdings, state->key.open->node, HELD_LOCKS, digest);
	}
}

static void list_deny_modes(struct nfs4_client *client, struct holdings *holdings)
{
	TABLE_FOREACH(node, &client->opens) {
		const struct nfs4_open *open = container_of(node, struct nfs4_open, in_client);

		if (open->share.deny)
			holdings_add(holdings, open->node, HELD_SHARES,
				     held_digest(open->node, 0, 0, open->share.deny));
	}
}

/* A directory's delegation is never reclaimed. */
static void list_delegation(const struct fs_delegation *delegation, struct holdings *holdings)
{
	if (fs_info(delegation->node)->type == S_IFREG)
		holdings_add(holdings, delegation->node, held_delegation(delegation->writes), 0);
}

void nfs4_list_holdings(void *owner, struct holdings *holdings)
{
	struct nfs4_client *client = owner;
	const struct nfs4_delegation *delegation;

	list_locks(client, holdings);
	if (holdings->wanted & HELD_SHARES)
		list_deny_modes(client, holdings);
	LIST_FOREACH(delegation, &client->delegations.granted, of_client)
		list_delegation(&delegation->fs, holdings);
	LIST_FOREACH(delegation, &client->delegations.recalled, of_client)
		list_delegation(&delegation->fs, holdings);
}
