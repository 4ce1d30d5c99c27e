/*
 * The record "client4.HASH" holds the client's verifier; its name, after the byte of its name
 * space; the id of its Kerberos principal, or zeros; whether it used a reserved port; and its
 * address. Records from earlier releases end before one of the last three.
 *
 * The kernel's server records only a name, and whether there was a principal. A record that came
 * from there has no verifier, and one of the two ids below for its principal.
 *
 * The registry's mutex covers the reclaimers. Only one confirmed client has a name at a time, so
 * the changes to a record are ordered as its clients succeed each other.
 */
#include "nfs/v4/state/record.h"

#include <sodium.h>

#include "nfs/state/records.h"
#include "nfs/v4/state/record_import.h"
#include "nfs/v4/state/registry.h"

enum {
	HASH_SIZE = 16,
	MAX_BODY = NFS4_OPAQUE_MAX + sizeof(struct addr_text) + 16 * XDR_UNIT,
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
	struct file_list *files;    /* until the client takes it over */
	struct nfs4_client *client; /* once it has asked for an open */
};

static const struct rpc_principal_id anyone = { "anyone" }, any_principal = { "any principal" };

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

static struct reclaimer *find_namesake(const struct nfs4_client *client)
{
	struct record_name name = name_for(nfs4_client_key(client));

	return container_or_null(table_find(&reclaimers, TABLE_KEY(name)), struct reclaimer, node);
}

static bool has_principal(const struct reclaimer *reclaimer, const struct rpc_principal_id *id)
{
	return slice_equal(TABLE_KEY(reclaimer->principal), TABLE_KEY(*id));
}

static bool is_imported(const struct reclaimer *reclaimer)
{
	return has_principal(reclaimer, &anyone) || has_principal(reclaimer, &any_principal);
}

/* Finds the reclaimer of the client's name, provided that the client is who that was. */
static struct reclaimer *find_reclaimer(const struct nfs4_client *client)
{
	struct reclaimer *reclaimer = find_namesake(client);

	if (!reclaimer || has_principal(reclaimer, &anyone))
		return reclaimer;
	if (client->principal.flavor == RPC_AUTH_GSS && has_principal(reclaimer, &any_principal))
		return reclaimer;
	if (!has_principal(reclaimer, &client->principal.kerberos))
		return NULL;
	if (client->principal.flavor == RPC_AUTH_GSS)
		return reclaimer;
	return client->origin.reserved_port || !reclaimer->reserved_port ? reclaimer : NULL;
}

/* Calls @act on the reclaimer's list, under whichever mutex covers that. */
static void with_files(struct reclaimer *reclaimer, void (*act)(struct file_list *files))
{
	struct nfs4_client *client = reclaimer->client;

	if (!client) {
		act(reclaimer->files);
		return;
	}
	mutex_lock(&client->mutex);
	act(client->files);
	mutex_unlock(&client->mutex);
}

static void reclaimer_free(struct reclaimer *reclaimer)
{
	with_files(reclaimer, file_list_finish);
	file_list_free(reclaimer->files);
	table_remove(&reclaimers, &reclaimer->node);
	free(reclaimer);
}

/* Nothing waits for the removal, since a client that has finished knows what it has. */
static void finish_reclaiming(struct reclaimer *reclaimer)
{
	if (!reclaimer->client)
		records_remove(reclaimer->name.text, NULL);
	reclaimer_free(reclaimer);
}

/* Under the client's mutex. Gives it the list that it had before the restart, or a new one. */
static int provide_files(struct nfs4_client *client, const char *record)
{
	struct reclaimer *reclaimer = find_reclaimer(client);

	if (reclaimer) {
		client->files = reclaimer->files;
		reclaimer->files = NULL;
		reclaimer->client = client;
	} else {
		client->files = file_list_new(record);
	}
	if (!client->files)
		return -ENOMEM;
	file_list_set_owner(client->files, nfs4_list_holdings, client);
	client->record = NFS4_RECORD_PENDING;
	return 0;
}

static int stage_files(struct nfs4_client *client, const char *record)
{
	int err;

	mutex_lock(&client->mutex);
	err = client->files ? 0 : provide_files(client, record);
	err = err ?: file_list_stage(client->files);
	mutex_unlock(&client->mutex);
	return err;
}

static int put_record(struct nfs4_client *client, struct waiter *waiter)
{
	struct record_name name = name_for(nfs4_client_key(client));
	uint8_t body[MAX_BODY];
	struct xdr_out out = xdr_out_make(body, sizeof(body));
	int err;

	if (!client->registered || client->record == NFS4_RECORD_EVICTING)
		return -EAGAIN;
	err = stage_files(client, name.text);
	if (err)
		return err;
	xdr_put_u64(&out, client->verifier);
	xdr_put_opaque(&out, nfs4_client_key(client));
	xdr_put_fixed(&out, &client->principal.kerberos, sizeof(client->principal.kerberos));
	xdr_put_bool(&out, client->origin.reserved_port);
	xdr_put_string(&out, addr_host(&client->origin.addr).text);
	err = records_put(name.text, xdr_written(&out), waiter);
	client->record = err ? NFS4_RECORD_PENDING : NFS4_RECORD_STABLE;
	return err;
}

nfs4_status_t nfs4_check_grace(const struct compound *c, bool reclaim)
{
	const struct nfs4_client *client = c->client;
	bool known;

	if (!reclaim)
		return grace_holds_back(NULL, HELD_SHARES) ||
				       (c->minor > 0 && !client->reclaim_complete)
			       ? NFS4ERR_GRACE
			       : NFS_OK;
	if (!grace_allows_reclaim() || client->reclaim_complete)
		return NFS4ERR_NO_GRACE;
	nfs4_registry_lock();
	known = find_reclaimer(client);
	nfs4_registry_unlock();
	return known ? NFS_OK : NFS4ERR_RECLAIM_BAD;
}

/* Decided under the mutex, so that forget_absent() either finds this client back or refuses it. */
static nfs4_status_t record_reclaimer(struct nfs4_client *client, struct waiter *waiter)
{
	if (!find_reclaimer(client) || !grace_allows_reclaim())
		return NFS4ERR_NO_GRACE;
	return nfs4_status(put_record(client, waiter));
}

/* The record of a client that is awaited must not be written over by another of its name. */
static nfs4_status_t record_newcomer(struct nfs4_client *client, struct waiter *waiter)
{
	if (find_namesake(client) != find_reclaimer(client))
		return NFS4ERR_GRACE;
	return nfs4_status(put_record(client, waiter));
}

nfs4_status_t nfs4_record_opener(const struct compound *c, bool reclaim)
{
	struct waiter *waiter = &c->req->waiter;
	nfs4_status_t status;

	if (c->client->record == NFS4_RECORD_STABLE)
		return !reclaim || grace_allows_reclaim() ? NFS_OK : NFS4ERR_NO_GRACE;
	nfs4_registry_lock();
	status = reclaim ? record_reclaimer(c->client, waiter) : record_newcomer(c->client, waiter);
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
	if (reclaimer && (client->origin.listed || reclaimer->client)) {
		if (if_rebooted &&
		    (reclaimer->verifier == client->verifier || is_imported(reclaimer)))
			with_files(reclaimer, file_list_note_return);
		else
			finish_reclaiming(reclaimer);
	}
	if (!if_rebooted && client->record != NFS4_RECORD_NONE)
		err = put_record(client, &c->req->waiter);
	nfs4_registry_unlock();
	return err == -EPARKED ? NFS4_DEFER : NFS_OK;
}

/* A client that has no list has left the registry. */
int nfs4_record_holding(struct nfs4_client *client, struct holding holding, struct waiter *waiter)
{
	int err = client->files ? file_list_add(client->files, holding, waiter) : -EAGAIN;

	return !err || err == -EPARKED ? err : -EAGAIN;
}

/* A delegation could conflict with an open that is yet to be reclaimed. */
bool nfs4_record_delegation(struct nfs4_client *client, const struct fs_node *node, bool write)
{
	return !grace_active() &&
	       nfs4_record_holding(client, holding_of(node, held_delegation(write), 0), NULL) == 0;
}

/* Has the commit that puts a new client on record include @holding. */
static void plan_holding(struct nfs4_client *client, struct holding holding)
{
	nfs4_registry_lock();
	if (client->registered &&
	    stage_files(client, name_for(nfs4_client_key(client)).text) == 0) {
		mutex_lock(&client->mutex);
		file_list_plan(client->files, holding);
		mutex_unlock(&client->mutex);
	}
	nfs4_registry_unlock();
}

nfs4_status_t nfs4_await_delegation_record(const struct compound *c, const struct fs_node *node,
					   bool write, bool wanted)
{
	struct holding holding = holding_of(node, held_delegation(write), 0);
	struct nfs4_client *client = c->client;
	int err = 0;

	if (grace_active() || (!wanted && client->delegation_kinds & holding.kind))
		return NFS_OK;
	if (client->record == NFS4_RECORD_STABLE) {
		mutex_lock(&client->mutex);
		err = nfs4_record_holding(client, holding, &c->req->waiter);
		mutex_unlock(&client->mutex);
	} else {
		plan_holding(client, holding);
	}
	if (err == -EPARKED)
		return NFS4_DEFER;
	client->delegation_kinds |= holding.kind;
	return NFS_OK;
}

bool nfs4_may_reclaim(const struct nfs4_client *client, const struct fs_node *node,
		      unsigned int kinds)
{
	return file_list_allows_reclaim(client->files, node, kinds);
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
	mutex_lock(&client->mutex);
	file_list_free(client->files);
	client->files = NULL;
	mutex_unlock(&client->mutex);
}

/*
 * What a client has not reclaimed by the deadline may go to another, so it must not get a second
 * chance. NFSv4.0 cannot say that it has finished, and so keeps what it has reclaimed by then.
 */
static bool try_to_forget(struct reclaimer *reclaimer)
{
	struct nfs4_client *client = reclaimer->client;
	bool forgotten;

	if (client && client->minor == 0) {
		mutex_lock(&client->mutex);
		forgotten = file_list_give_up(client->files);
		mutex_unlock(&client->mutex);
		return forgotten;
	}
	if (client)
		client->record = NFS4_RECORD_LATE;
	return records_remove(reclaimer->name.text, NULL) == 0;
}

static bool try_to_forget_absent(void)
{
	bool forgotten;

	nfs4_registry_lock();
	TABLE_FOREACH(node, &reclaimers) {
		struct reclaimer *reclaimer = container_of(node, struct reclaimer, node);

		if (try_to_forget(reclaimer))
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

/* Takes over the list of @model. */
static int add_reclaimer(const struct reclaimer *model)
{
	struct reclaimer *reclaimer = malloc(sizeof(*reclaimer));

	if (!reclaimer)
		return -ENOMEM;
	*reclaimer = *model;
	if (!table_add(&reclaimers, &reclaimer->node, TABLE_KEY(reclaimer->name))) {
		free(reclaimer);
		return -ENOMEM;
	}
	grace_join(&participant);
	return 0;
}

static int load_record(const char *name, struct slice body)
{
	struct xdr_in in = xdr_in_make(body);
	struct reclaimer reclaimer = { .verifier = xdr_get_u64(&in) };
	struct slice key = xdr_get_opaque(&in, 1 + NFS4_OPAQUE_MAX);
	struct grace_identity identity;

	/* A copy that someone made under another name is not a second client. */
	reclaimer.name = name_for(key);
	if (!key.len || strcmp(reclaimer.name.text, name) != 0) {
		records_remove(name, NULL);
		return 0;
	}
	xdr_get_copy(&in, &reclaimer.principal, sizeof(reclaimer.principal));
	reclaimer.reserved_port = xdr_get_bool(&in);
	records_get_address(&in, &identity.addr);
	identity.protocol = key.data[0] & 1 ? GRACE_NFS4_1 : GRACE_NFS4_0;
	identity.name = slice_make(key.data + 1, key.len - 1);
	reclaimer.files = file_list_load(name, &identity);
	return reclaimer.files ? add_reclaimer(&reclaimer) : -ENOMEM;
}

int nfs4_records_load(void)
{
	return records_each(RECORD_PREFIX_NFS4, load_record);
}

static int import_in(uint8_t name_space, struct slice name, bool kerberos)
{
	uint8_t key[1 + NFS4_OPAQUE_MAX] = { name_space }, body[MAX_BODY];
	struct xdr_out out = xdr_out_make(body, sizeof(body));
	struct slice whole_key = slice_make(key, 1 + name.len);
	int err;

	memcpy(key + 1, name.data, name.len);
	xdr_put_u64(&out, 0);
	xdr_put_opaque(&out, whole_key);
	xdr_put_fixed(&out, kerberos ? &any_principal : &anyone, sizeof(anyone));
	err = records_put(name_for(whole_key).text, xdr_written(&out), NULL);
	return err == -EAGAIN ? 0 : err;
}

static bool begins_with(struct slice name, const char *prefix)
{
	return slice_equal(slice_make(name.data, MIN(name.len, strlen(prefix))),
			   slice_from_string(prefix));
}

/* Linux names its minor version. Any other client is recorded for both, and one record lapses. */
int nfs4_record_import(struct slice name, bool kerberos, enum xprtsec xprtsec)
{
	bool is_4_0 = begins_with(name, "Linux NFSv4.0 ");
	bool is_later = begins_with(name, "Linux NFSv4.1 ") || begins_with(name, "Linux NFSv4.2 ");

	if (name.len == 0 || name.len > NFS4_OPAQUE_MAX)
		return 0;
	return (is_later ? 0 : import_in(nfs4_name_space_of(xprtsec, false), name, kerberos))
		       ?: is_4_0 ? 0
				 : import_in(nfs4_name_space_of(xprtsec, true), name, kerberos);
}

static int (*name_visitor)(struct slice name);

static int visit_name(const char *record, struct slice body)
{
	struct xdr_in in = xdr_in_make(body);
	struct slice key;

	xdr_get_u64(&in);
	key = xdr_get_opaque(&in, 1 + NFS4_OPAQUE_MAX);
	return key.len > 1 ? name_visitor(slice_make(key.data + 1, key.len - 1)) : 0;
}

int nfs4_records_each_name(int (*visit)(struct slice name))
{
	name_visitor = visit;
	return records_each(RECORD_PREFIX_NFS4, visit_name);
}

void nfs4_reclaimers_save(struct snapshot_out *out)
{
	nfs4_registry_lock();
	TABLE_FOREACH(node, &reclaimers) {
		const struct reclaimer *reclaimer = container_of(node, struct reclaimer, node);

		xdr_put_bool(&out->xdr, true);
		xdr_put_string(&out->xdr, reclaimer->name.text);
		xdr_put_u64(&out->xdr, reclaimer->verifier);
		xdr_put_fixed(&out->xdr, &reclaimer->principal, sizeof(reclaimer->principal));
		xdr_put_bool(&out->xdr, reclaimer->reserved_port);
		file_list_save(out, reclaimer->files);
	}
	nfs4_registry_unlock();
	xdr_put_bool(&out->xdr, false);
}

int nfs4_reclaimers_restore(struct snapshot_in *in)
{
	int err = 0;

	while (!err && xdr_get_bool(&in->xdr)) {
		struct reclaimer reclaimer = { 0 };

		snapshot_get_string(in, reclaimer.name.text, sizeof(reclaimer.name.text));
		reclaimer.verifier = xdr_get_u64(&in->xdr);
		xdr_get_copy(&in->xdr, &reclaimer.principal, sizeof(reclaimer.principal));
		reclaimer.reserved_port = xdr_get_bool(&in->xdr);
		err = file_list_restore(in, reclaimer.name.text, &reclaimer.files)
			      ?: add_reclaimer(&reclaimer);
	}
	return err;
}

int nfs4_record_restore_files(struct snapshot_in *in, struct nfs4_client *client)
{
	int err = file_list_restore(in, name_for(nfs4_client_key(client)).text, &client->files);
	struct reclaimer *reclaimer = find_namesake(client);

	if (err || !client->files)
		return err;
	file_list_set_owner(client->files, nfs4_list_holdings, client);
	if (reclaimer && file_list_is_awaited(client->files))
		reclaimer->client = client;
	return 0;
}
