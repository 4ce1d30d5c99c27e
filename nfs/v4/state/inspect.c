#include "nfs/v4/state/inspect.h"

#include "nfs/base/settings.h"
#include "nfs/v4/state/delegation.h"
#include "nfs/v4/state/registry.h"
#include "nfs/v4/state/state.h"

struct inspection {
	void (*visit_client)(const struct nfs4_client_info *client, void *arg);
	void (*visit_open)(const struct nfs4_open_info *open, void *arg);
	void (*visit_delegation)(const struct nfs4_delegation_info *held, void *arg);
	void *arg;
};

static void describe_client(struct nfs4_client *client, void *context)
{
	const struct inspection *inspection = context;
	int64_t silent_ms = client->users ? 0 : clock_ms() - client->renewed_at;
	struct nfs4_client_info info = {
		.id = client->id,
		.addr = client->origin.addr,
		.name = client->name,
		.minor = client->minor,
		.transport = client->transport,
		.lease_left_ms = nfs_settings.lease_s * INT64_C(1000) - silent_ms,
	};

	if (client->confirmed)
		inspection->visit_client(&info, inspection->arg);
}

void nfs4_inspect_clients(void (*visit)(const struct nfs4_client_info *client, void *arg),
			  void *arg)
{
	if (nfs_settings.v4)
		nfs4_clients_each(describe_client,
				  &(struct inspection){ .visit_client = visit, .arg = arg });
}

static void describe_opens(struct nfs4_client *client, void *context)
{
	const struct inspection *inspection = context;

	mutex_lock(&client->mutex);
	TABLE_FOREACH(node, &client->opens) {
		const struct nfs4_open *open = container_of(node, struct nfs4_open, in_client);
		struct nfs4_open_info info = { client->id, open->node, open->share.access,
					       open->share.deny };

		inspection->visit_open(&info, inspection->arg);
	}
	mutex_unlock(&client->mutex);
}

void nfs4_inspect_opens(void (*visit)(const struct nfs4_open_info *open, void *arg), void *arg)
{
	if (nfs_settings.v4)
		nfs4_clients_each(describe_opens,
				  &(struct inspection){ .visit_open = visit, .arg = arg });
}

static void describe_delegation(const struct nfs4_delegation *delegation, void *context)
{
	const struct inspection *inspection = context;
	const struct fs_delegation *fs = &delegation->fs;
	struct nfs4_delegation_info info = { fs->clientid, fs->node, fs->writes,
					     delegation->recalled_at != 0 };

	inspection->visit_delegation(&info, inspection->arg);
}

static void describe_delegations(struct nfs4_client *client, void *context)
{
	mutex_lock(&client->mutex);
	nfs4_delegations_each(client, describe_delegation, context);
	mutex_unlock(&client->mutex);
}

void nfs4_inspect_delegations(void (*visit)(const struct nfs4_delegation_info *held, void *arg),
			      void *arg)
{
	if (nfs_settings.v4)
		nfs4_clients_each(describe_delegations,
				  &(struct inspection){ .visit_delegation = visit, .arg = arg });
}

bool nfs4_evict(uint64_t id)
{
	return nfs_settings.v4 && nfs4_client_evict(id);
}
