/*
 * Client records: RFC 8881, 8.4.3.
 *
 * A client is on record from before its first open until its state is gone, so a record that
 * survives a restart means that nothing has been granted in conflict with it. The file
 * "client4.HASH" holds the client's verifier and its name, whose first byte is 0 for NFSv4.0,
 * and then the id of its Kerberos principal if it has one. Only that principal may reclaim.
 *
 * One lock covers the table and the files. Unlike any other it is held across I/O, so its users
 * give their loop away first.
 */
#include <sodium.h>
#include <stdlib.h>

#include "nfs/base/statedir.h"
#include "nfs/state/grace.h"
#include "nfs/v4/state/client.h"

#define FILE_PREFIX "client4."

enum {
	HASH_SIZE = 16
};

struct record_name {
	char text[sizeof(FILE_PREFIX) + 2 * HASH_SIZE];
};

struct record {
	struct table_node node;
	struct record_name name;
	uint64_t verifier;
	struct rpc_principal_id principal;
	uint64_t holder; /* the client that has state under it now, or 0 */
	bool awaited;	 /* from before the restart, and its client has not finished reclaiming */
	bool says_when_done; /* the holder has RECLAIM_COMPLETE */
	bool withdrawn; /* its file is gone: the holder is being evicted, or reclaimed too slowly */
};

static bool forget_absent(void);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct table records;
static size_t awaited;
static struct grace_participant party = { .forget_absent = forget_absent };

static struct record_name name_for(struct slice key)
{
	struct record_name name = { FILE_PREFIX };
	uint8_t hash[HASH_SIZE];

	crypto_generichash_blake2b(hash, sizeof(hash), key.data, key.len, NULL, 0);
	sodium_bin2hex(name.text + strlen(FILE_PREFIX), 2 * HASH_SIZE + 1, hash, sizeof(hash));
	return name;
}

/* Returns with the lock held. */
static struct record *lock_and_find(const struct nfs4_client *client)
{
	struct record_name name = name_for(nfs4_client_key(client));

	rpc_will_block();
	pthread_mutex_lock(&lock);
	return container_or_null(table_find(&records, TABLE_KEY(name)), struct record, node);
}

static struct record *record_new(struct slice key)
{
	struct record *record = calloc(1, sizeof(*record));

	if (!record)
		return NULL;
	record->name = name_for(key);
	if (table_add(&records, &record->node, TABLE_KEY(record->name)))
		return record;
	free(record);
	return NULL;
}

static void record_free(struct record *record)
{
	table_remove(&records, &record->node);
	free(record);
}

static bool is_of_principal(const struct record *record, const struct nfs4_client *client)
{
	return slice_equal(TABLE_KEY(record->principal), TABLE_KEY(client->principal.kerberos));
}

static bool awaits(const struct record *record, const struct nfs4_client *client)
{
	return record && record->awaited && is_of_principal(record, client);
}

static int write_record(const struct record *record, const struct nfs4_client *client)
{
	uint8_t body[STATEDIR_MAX_BODY];
	struct xdr_out out = xdr_out_make(body, sizeof(body));

	xdr_put_u64(&out, client->verifier);
	xdr_put_opaque(&out, nfs4_client_key(client));
	if (client->principal.flavor == RPC_AUTH_GSS)
		xdr_put_fixed(&out, &client->principal.kerberos, sizeof(record->principal));
	return statedir_write(record->name.text, xdr_written(&out));
}

static int keep_locked(struct record *record, struct nfs4_client *client)
{
	bool is_new = !record, dead;
	int err = 0;

	/* Once it is dead, its record would never be removed. */
	pthread_mutex_lock(&client->lock);
	dead = client->dead;
	pthread_mutex_unlock(&client->lock);
	if (dead || (is_new && !(record = record_new(nfs4_client_key(client)))))
		err = -EAGAIN;
	else if (is_new || record->withdrawn || record->verifier != client->verifier ||
		 !is_of_principal(record, client))
		err = write_record(record, client);

	if (!err) {
		record->verifier = client->verifier;
		record->principal = client->principal.kerberos;
		record->holder = client->id;
		record->says_when_done = client->minor > 0;
		record->withdrawn = false;
		client->recorded = true;
	} else if (is_new && record) {
		record_free(record);
	}
	return err;
}

int nfs4_record_keep(struct nfs4_client *client)
{
	int err;

	if (client->recorded)
		return 0;
	err = keep_locked(lock_and_find(client), client);
	pthread_mutex_unlock(&lock);
	return err;
}

/* Asked under the lock, so that forget_absent() either finds this client back or has its way. */
nfs4_status_t nfs4_record_opener(const struct compound *c, bool reclaim)
{
	struct record *record;
	nfs4_status_t status;

	if (!reclaim)
		return nfs4_status(nfs4_record_keep(c->client));
	if (c->client->recorded)
		return grace_allows_reclaim() ? NFS_OK : NFS4ERR_NO_GRACE;
	record = lock_and_find(c->client);
	status = grace_allows_reclaim() ? nfs4_status(keep_locked(record, c->client))
					: NFS4ERR_NO_GRACE;
	pthread_mutex_unlock(&lock);
	return status;
}

static int withdraw_locked(struct record *record)
{
	int err = record->withdrawn ? 0 : statedir_remove(record->name.text);

	record->withdrawn = !err;
	return err;
}

int nfs4_record_withdraw(struct nfs4_client *client)
{
	struct record *record;
	int result = 0;

	if (!client->confirmed)
		return 0;
	record = lock_and_find(client);
	if (record && record->holder == client->id && !record->withdrawn)
		result = withdraw_locked(record) ?: 1;
	if (result > 0)
		client->recorded = false;
	pthread_mutex_unlock(&lock);
	return result;
}

/* Unlocks. */
static void stop_awaiting(bool was_awaited)
{
	bool last = was_awaited && --awaited == 0;

	pthread_mutex_unlock(&lock);
	if (last)
		grace_leave(&party);
}

/* If the file stays, no harm is done: a client that was not evicted knows that it has nothing. */
void nfs4_record_forget(struct nfs4_client *client)
{
	struct record *record;
	bool was_awaited = false;

	if (!client->confirmed)
		return;
	record = lock_and_find(client);
	if (record && record->holder == client->id) {
		was_awaited = record->awaited;
		withdraw_locked(record);
		record_free(record);
	}
	stop_awaiting(was_awaited);
}

void nfs4_record_reclaimed(struct nfs4_client *client, bool if_rebooted)
{
	struct record *record;
	bool done, late;

	if (!grace_allows_reclaim() && !client->recorded)
		return;
	record = lock_and_find(client);
	done = awaits(record, client) && !(if_rebooted && record->verifier == client->verifier);
	if (done)
		record->awaited = false;
	late = record && record->withdrawn && record->holder == client->id;
	if (late)
		client->recorded = false;
	stop_awaiting(done);

	/* It now knows what it has lost. If this fails, its next OPEN tries again. */
	if (late)
		nfs4_record_keep(client);
}

/* What a client has not reclaimed by now may go to another, so it must not get a second chance. */
static bool forget_absent(void)
{
	bool forgotten = true;

	pthread_mutex_lock(&lock);
	TABLE_FOREACH(node, &records) {
		struct record *record = container_of(node, struct record, node);
		bool absent = !record->holder || (record->awaited && record->says_when_done);

		if (absent && withdraw_locked(record)) {
			forgotten = false;
			continue;
		}
		record->awaited = false;
		if (!record->holder)
			record_free(record);
	}
	pthread_mutex_unlock(&lock);
	return forgotten;
}

nfs4_status_t nfs4_check_grace(const struct compound *c, bool reclaim)
{
	const struct nfs4_client *client = c->client;
	struct record *record;
	bool known;

	if (!reclaim)
		return grace_active() || (c->minor > 0 && !client->reclaim_complete) ? NFS4ERR_GRACE
										     : NFS_OK;
	if (!grace_allows_reclaim() || client->reclaim_complete)
		return NFS4ERR_NO_GRACE;
	if (client->recorded)
		return NFS_OK;
	record = lock_and_find(client);
	known = awaits(record, client);
	pthread_mutex_unlock(&lock);
	return known ? NFS_OK : NFS4ERR_RECLAIM_BAD;
}

static int load_record(const char *name)
{
	uint8_t body[STATEDIR_MAX_BODY];
	ssize_t len = statedir_read(name, body);
	struct record *record;
	struct xdr_in in;
	uint64_t verifier;

	if (len < 0)
		return (int)len;
	in = xdr_in_make(slice_make(body, (size_t)len));
	verifier = xdr_get_u64(&in);
	record = record_new(xdr_get_opaque(&in, 1 + NFS4_OPAQUE_MAX));
	if (!record)
		return -ENOMEM;
	/* A copy that someone made under another name is not a second client. */
	if (strcmp(record->name.text, name) != 0) {
		record_free(record);
		return 0;
	}
	record->verifier = verifier;
	xdr_get_copy(&in, &record->principal, sizeof(record->principal)); /* or zeros */
	record->awaited = true;
	awaited++;
	return 0;
}

int nfs4_records_load(void)
{
	int err = statedir_each(FILE_PREFIX, load_record);

	if (!err && awaited > 0)
		grace_join(&party);
	return err;
}
