/*
 * The rate is part of a bucket's key. So entries of one export that give the same rate share their
 * buckets, a reload that keeps a rate keeps its debts, and one that changes it starts afresh.
 */
#include "nfs/common/limits.h"

#define REASON(its_name)                             \
	{                                            \
		.name = (its_name), .is_limit = true \
	}

static struct wait_reason reasons[LIMIT_SCOPES][LIMIT_UNITS] = {
	[LIMIT_USER] = { REASON("user_iops"), REASON("user_bandwidth") },
	[LIMIT_CLIENT] = { REASON("client_iops"), REASON("client_bandwidth") },
	[LIMIT_EXPORT] = { REASON("export_iops"), REASON("export_bandwidth") },
};

static struct limit_party party_of(const struct rpc_req *req, const struct nfs_object *object,
				   enum limit_scope scope)
{
	if (scope == LIMIT_CLIENT)
		return limit_party_of_host(&req->peer->addr);
	return limit_party_of_number(scope, scope == LIMIT_USER ? object->caller.cred.uid
								: object->exp->subject);
}

/* Lists the limits that bind the call, in the order in which it passes them. */
static size_t find_limits(const struct rpc_req *req, const struct nfs_object *object,
			  enum limit_unit unit, struct rate_key keys[2 * LIMIT_SCOPES])
{
	size_t count = 0;

	for (enum limit_scope scope = 0; scope < LIMIT_SCOPES; scope++) {
		struct limit_party party = party_of(req, object, scope);
		const struct rate_key found[] = {
			{ .rate = temporary_limit_rate(&party, unit),
			  .stage = limit_stage(scope, unit, true) },
			{ .rate = object->entry->limits.rates[scope][unit],
			  .stage = limit_stage(scope, unit, false),
			  .scope = object->exp->pseudo->id },
		};

		for (size_t i = 0; i < ARRAY_SIZE(found); i++) {
			if (!found[i].rate)
				continue;
			keys[count] = found[i];
			memcpy(keys[count++].party, party.id, sizeof(party.id));
		}
	}
	return count;
}

bool nfs_has_limit(const struct rpc_req *req, const struct nfs_object *object, enum limit_unit unit)
{
	struct rate_key keys[2 * LIMIT_SCOPES];

	return find_limits(req, object, unit, keys) > 0;
}

int nfs_pass_limits(struct rpc_req *req, const struct nfs_object *object, enum limit_unit unit,
		    uint32_t amount)
{
	struct rate_key keys[2 * LIMIT_SCOPES];
	size_t count = find_limits(req, object, unit, keys);
	int err = 0;

	for (size_t i = 0; i < count && !err; i++)
		err = rate_limit_pass(req, &keys[i],
				      &reasons[limit_stage_scope(keys[i].stage)][unit], amount);
	return err;
}

static bool is_withdrawn(const struct rate_key *key, const void *exports)
{
	const struct nfs_pseudo_node *pseudo = nfs_pseudo_by_id(exports, key->scope);
	const struct export_config *config = pseudo && pseudo->exp ? pseudo->exp->config : NULL;
	enum limit_scope scope = limit_stage_scope(key->stage);

	for (unsigned int i = 0; config && i < config->nentries; i++) {
		if (config->entries[i].limits.rates[scope][limit_stage_unit(key->stage)] ==
		    key->rate)
			return false;
	}
	return key->stage < LIMIT_OPTION_STAGES;
}

void nfs_limits_reloaded(const struct nfs_export_set *exports)
{
	rate_limits_lift(is_withdrawn, exports);
}
