/*
 * The record "client4.HASH" holds the client's verifier; its name, after the byte of its name
 * space; the id of its Kerberos principal, or zeros; and whether it used a reserved port. Records
 * from earlier releases lack the last, or the last two.
 *
 * The registry's mutex covers all of this file. Only one confirmed client has a name at a time, so
 * the changes to a record are ordered as its clients succeed each other.
 */
#include "nfs/v4/state/record.h"

#include <sodium.h>

#include "nfs/state/grace.h"
#include "nfs/state/records.h"
#include "nfs/v4/state/registry.h"

enum {
	HASH_SIZE = 16,
	MAX_BODY = NFS4_OPAQUE_MAX + 16 * XDR_UNIT,
};

struct record_name {
	char text[sizeof(RECORD_PREFIX_NFS4) + 2 * HASH_SIZE];
};

/* A record from before the restart, whose client has not finished reclaiming. */
struct reclaimer {
	struct table_node node;
	struct record_name name;
	uint64_t verifier;
	struct rpc_principal_id principal;
	bool reserved_port;
	struct nfs4_client *client; /* once it has reclaimed something */
};

static bool forget_absent(void);

static struct table reclaimers;
static struct grace_participant participant = { .forget_absent = forget_absent };

static struct record_name name_for(struct slice key)
{
	struct record_name name = { RECORD_PREFIX_NFS4 };
	uint8_t hash[HASH_SIZE];

	crypto_generichash_blake2b(hash, sizeof(hash), key.data, key.len, NULL, 0);
	sodium_bin2hex(name.text + strlen(RECORD_PREFIX_NFS4), 2 * HASH_SIZE + 1, hash, HASH_SIZE);
	return name;
}

/* Finds the reclaimer of the client's name, provided that the client is who that was. */
static struct reclaimer *find_reclaimer(const struct nfs4_client *client)
{
	struct record_name name = name_for(nfs4_client_key(client));
	struct reclaimer *reclaimer =
		container_or_null(table_find(&reclaimers, TABLE_KEY(name)), struct reclaimer, node);

	if (!reclaimer ||
	    !slice_equal(TABLE_KEY(reclaimer->principal), TABLE_KEY(client->principal.kerberos)))
		return NULL;
	if (client->principal.flavor == RPC_AUTH_GSS)
		return reclaimer;
	return client->origin.reserved_port || !reclaimer->reserved_port ? reclaimer : NULL;
}

static void reclaimer_free(struct reclaimer *reclaimer)
{
	table_remove(&reclaimers, &reclaimer->node);
	free(reclaimer);
}

/* Nothing waits for the removal, since a client that has finished knows what it has. */
static void finish_reclaiming(struct reclaimer *reclaimer)
{
	if (!reclaimer->client)
		records_remove(reclaimer->name.text, NULL);
	reclaimer_free(reclaimer);
	if (table_count(&reclaimers) == 0)
		grace_leave(&participant);
}

static int put_record(struct nfs4_client *client, struct waiter *waiter)
{
	uint8_t body[MAX_BODY];
	struct xdr_out out = xdr_out_make(body, sizeof(body));
	int err;

	if (!client->registered || client->record == NFS4_RECORD_EVICTING)
		return -EAGAIN;
	xdr_put_u64(&out, client->verifier);
	xdr_put_opaque(&out, nfs4_client_key(client));
	xdr_put_fixed(&out, &client->principal.kerberos, sizeof(client->principal.kerberos));
	xdr_put_bool(&out, client->origin.reserved_port);
	err = records_put(name_for(nfs4_client_key(client)).text, xdr_written(&out), waiter);
	client->record = err ? NFS4_RECORD_PENDING : NFS4_RECORD_STABLE;
	return err;
}

nfs4_status_t nfs4_check_grace(const struct compound *c, bool reclaim)
{
	const struct nfs4_client *client = c->client;
	bool known;

	if (!reclaim)
		return grace_active() || (c->minor > 0 && !client->reclaim_complete) ? NFS4ERR_GRACE
										     : NFS_OK;
	if (!grace_allows_reclaim() || client->reclaim_complete)
		return NFS4ERR_NO_GRACE;
	if (client->record == NFS4_RECORD_STABLE)
		return NFS_OK;
	nfs4_registry_lock();
	known = find_reclaimer(client);
	nfs4_registry_unlock();
	return known ? NFS_OK : NFS4ERR_RECLAIM_BAD;
}

/* Decided under the mutex, so that forget_absent() either finds this client back or refuses it. */
static nfs4_status_t record_reclaimer(struct nfs4_client *client, struct waiter *waiter)
{
	struct reclaimer *reclaimer = find_reclaimer(client);
	int err;

	if (!reclaimer || !grace_allows_reclaim())
		return NFS4ERR_NO_GRACE;
	err = put_record(client, waiter);
	if (!err)
		reclaimer->client = client;
	return nfs4_status(err);
}

nfs4_status_t nfs4_record_opener(const struct compound *c, bool reclaim)
{
	struct waiter *waiter = &c->req->waiter;
	nfs4_status_t status;

	if (c->client->record == NFS4_RECORD_STABLE)
		return !reclaim || grace_allows_reclaim() ? NFS_OK : NFS4ERR_NO_GRACE;
	nfs4_registry_lock();
	status = reclaim ? record_reclaimer(c->client, waiter)
			 : nfs4_status(put_record(c->client, waiter));
	nfs4_registry_unlock();
	return status;
}

/*
 * A client that finishes late now knows what it has lost, and so goes back on record. If that
 * fails, its next OPEN tries again.
 */
nfs4_status_t nfs4_record_reclaimed(const struct compound *c, bool if_rebooted)
{
	struct nfs4_client *client = c->client;
	struct reclaimer *reclaimer;
	int err = 0;

	if (!grace_active() && client->record == NFS4_RECORD_NONE)
		return NFS_OK;
	nfs4_registry_lock();
	reclaimer = client->registered ? find_reclaimer(client) : NULL;
	if (reclaimer && (client->origin.listed || reclaimer->client) &&
	    !(if_rebooted && reclaimer->verifier == client->verifier))
		finish_reclaiming(reclaimer);
	if (!if_rebooted && client->record != NFS4_RECORD_NONE)
		err = put_record(client, &c->req->waiter);
	nfs4_registry_unlock();
	return err == -EPARKED ? NFS4_DEFER : NFS_OK;
}

void nfs4_record_restore(struct nfs4_client *client, enum nfs4_record_state from)
{
	if (client->record != from)
		return;
	client->record = NFS4_RECORD_PENDING;
	put_record(client, NULL);
}

int nfs4_record_withdraw(struct nfs4_client *client, enum nfs4_record_state why,
			 struct waiter *waiter)
{
	if (client->record == NFS4_RECORD_NONE)
		return 0;
	if (client->record != NFS4_RECORD_LATE && client->record != NFS4_RECORD_EVICTING)
		client->record = why;
	return records_remove(name_for(nfs4_client_key(client)).text, waiter);
}

/* If the record stays, no harm is done: a client that was not evicted knows that it has nothing. */
void nfs4_record_forget(struct nfs4_client *client)
{
	struct reclaimer *reclaimer;

	if (client->record == NFS4_RECORD_NONE)
		return;
	client->record = NFS4_RECORD_NONE;
	records_remove(name_for(nfs4_client_key(client)).text, NULL);
	reclaimer = find_reclaimer(client);
	if (reclaimer)
		finish_reclaiming(reclaimer);
}

/*
 * What a client has not reclaimed by the deadline may go to another, so it must not get a second
 * chance. NFSv4.0 cannot say that it has finished, and is taken to have if it has begun.
 */
static bool try_to_forget_absent(void)
{
	bool forgotten;

	nfs4_registry_lock();
	TABLE_FOREACH(node, &reclaimers) {
		struct reclaimer *reclaimer = container_of(node, struct reclaimer, node);
		struct nfs4_client *client = reclaimer->client;
		bool finished = client && client->minor == 0;

		if (client && !finished)
			client->record = NFS4_RECORD_LATE;
		if (finished || records_remove(reclaimer->name.text, NULL) == 0)
			reclaimer_free(reclaimer);
	}
	forgotten = table_count(&reclaimers) == 0;
	nfs4_registry_unlock();
	return forgotten;
}

static bool forget_absent(void)
{
	if (try_to_forget_absent())
		return true;
	records_flush();
	return try_to_forget_absent();
}

static int load_record(const char *name, struct slice body)
{
	struct xdr_in in = xdr_in_make(body);
	uint64_t verifier = xdr_get_u64(&in);
	struct record_name expected = name_for(xdr_get_opaque(&in, 1 + NFS4_OPAQUE_MAX));
	struct reclaimer *reclaimer;

	/* A copy that someone made under another name is not a second client. */
	if (strcmp(expected.text, name) != 0) {
		records_remove(name, NULL);
		return 0;
	}
	reclaimer = malloc(sizeof(*reclaimer));
	if (!reclaimer)
		return -ENOMEM;
	*reclaimer = (struct reclaimer){ .name = expected, .verifier = verifier };
	xdr_get_copy(&in, &reclaimer->principal, sizeof(reclaimer->principal));
	reclaimer->reserved_port = xdr_get_bool(&in);
	if (table_add(&reclaimers, &reclaimer->node, TABLE_KEY(reclaimer->name)))
		return 0;
	free(reclaimer);
	return -ENOMEM;
}

int nfs4_records_load(void)
{
	int err = records_each(RECORD_PREFIX_NFS4, load_record);

	if (!err && table_count(&reclaimers) > 0)
		grace_join(&participant);
	return err;
}
