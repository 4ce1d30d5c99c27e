#include "nfs/v4/state/session.h"

#include "rpc/sched/xprt.h"

enum {
	MAX_SESSIONS = 16 /* of one client */
};

struct nfs4_session_id nfs4_get_session_id(struct xdr_in *in)
{
	struct nfs4_session_id id;

	id.client = xdr_get_u64(in);
	id.number = xdr_get_u64(in);
	return id;
}

void nfs4_put_session_id(struct xdr_out *out, const struct nfs4_session *session)
{
	xdr_put_u64(out, session->client->id);
	xdr_put_u64(out, session->number);
}

struct nfs4_session *nfs4_session_find(struct nfs4_client *client, uint64_t number)
{
	struct nfs4_session *session;

	LIST_FOREACH(session, &client->sessions, link) {
		if (session->number == number)
			break;
	}
	return session;
}

bool nfs4_session_is_bound(const struct nfs4_session *session, const struct xprt *xprt)
{
	for (size_t i = 0; i < NFS4_REMEMBERED_CONNECTIONS; i++) {
		if (session->connections[i] == xprt->serial)
			return true;
	}
	return false;
}

void nfs4_session_bind(struct nfs4_session *session, const struct xprt *xprt)
{
	if (!nfs4_session_is_bound(session, xprt))
		session->connections[session->connections_bound++ % NFS4_REMEMBERED_CONNECTIONS] =
			xprt->serial;
}

size_t nfs4_session_cost(uint32_t slots)
{
	return sizeof(struct nfs4_session) +
	       slots * (sizeof(struct nfs4_slot) + NFS4_PREPAID_REPLY);
}

static size_t beyond_prepaid(size_t size)
{
	return size - MIN(size, NFS4_PREPAID_REPLY);
}

size_t nfs4_slot_room(const struct nfs4_session *session, const struct nfs4_slot *slot)
{
	size_t most = session->fore.max_cached;

	if (peer_quota_allows(session->client->quota, RPC_STATE, most))
		return most;
	return MIN(most, MAX(slot->reply_capacity, NFS4_PREPAID_REPLY));
}

void nfs4_slot_resize(struct nfs4_session *session, struct nfs4_slot *slot, size_t size)
{
	peer_quota_credit(session->client->quota, RPC_STATE, beyond_prepaid(slot->reply_capacity));
	free(slot->reply);
	slot->reply = size ? malloc(size) : NULL;
	slot->reply_capacity = slot->reply ? (uint32_t)size : 0;
	peer_quota_charge(session->client->quota, RPC_STATE, beyond_prepaid(slot->reply_capacity));
}

void nfs4_session_put(struct nfs4_session *session)
{
	if (--session->refs > 0)
		return;
	for (uint32_t i = 0; i < session->fore.slots; i++)
		nfs4_slot_resize(session, &session->slots[i], 0);
	peer_quota_credit(session->quota, RPC_STATE, nfs4_session_cost(session->fore.slots));
	peer_quota_put(session->quota);
	nfs4_client_put(session->client);
	free(session);
}

static size_t count_sessions(const struct nfs4_client *client)
{
	const struct nfs4_session *session;
	size_t count = 0;

	LIST_FOREACH(session, &client->sessions, link)
		count++;
	return count;
}

nfs4_status_t nfs4_session_add(struct nfs4_client *client, const struct nfs4_channel *fore,
			       struct peer_quota *quota, struct nfs4_session **result)
{
	struct nfs4_session *session;

	if (count_sessions(client) >= MAX_SESSIONS)
		return NFSERR_NOSPC;
	if (!peer_quota_asks(quota, RPC_STATE, nfs4_session_cost(fore->slots)))
		return NFSERR_DELAY;
	session = calloc(1, sizeof(*session) + fore->slots * sizeof(session->slots[0]));
	if (!session)
		return NFSERR_DELAY;
	session->client = nfs4_client_get(client);
	arc4random_buf(&session->number, sizeof(session->number));
	session->fore = *fore;
	session->refs = 1;
	session->quota = peer_quota_get(quota);
	peer_quota_charge(quota, RPC_STATE, nfs4_session_cost(fore->slots));
	LIST_INSERT_HEAD(&client->sessions, session, link);
	*result = session;
	return NFS_OK;
}

void nfs4_session_destroy(struct nfs4_session *session)
{
	LIST_REMOVE(session, link);
	session->dead = true;
	nfs4_backchannel_close(session);
	nfs4_session_put(session);
}

void nfs4_sessions_destroy(struct nfs4_client *client)
{
	struct nfs4_session *session;

	LIST_FOREACH_SAFE(session, &client->sessions, link)
		nfs4_session_destroy(session);
}
