#include "nfs/state/grace.h"

#include "nfs/base/settings.h"
#include "nfs/fs/change.h"
#include "nfs/state/records.h"
#include "nfs/state/removed_files.h"
#include "rpc/sched/thread.h"
#include "rpc/util/log.h"
#include "rpc/util/mutex.h"
#include "rpc/util/table.h"
#include "rpc/util/timer.h"
#include "rpc/util/xdr.h"

/* The longest lease that any client may believe itself to have, in seconds. */
#define LEASE_RECORD "lease"

enum {
	RETRY_MS = 1000,
	CLIENT_RETRY_MS = 20 * 1000, /* Linux repeats a delayed call within 15 s */
	MAX_PROLONGED_MS = 300 * 1000,
};

/* One holding of an awaited client. The table has it by its scope and first inode number. */
struct awaited_files {
	struct table_node node;
	struct files_key {
		uint64_t scope, first;
	} key;
	struct holding holding;
	bool reclaimed;
};

struct grace_client {
	TAILQ_ENTRY(grace_client) link;
	struct grace_identity identity; /* its name follows the files */
	bool returned;
	size_t count, missing;
	struct awaited_files files[];
};

static struct grace_participant *participants;
static atomic_bool active, reclaiming, forgetting;
static _Atomic int64_t deadline;
static int64_t latest_deadline;
static unsigned int previous_lease_s;

/* The mutex covers the clients, and the changes to the two counts. */
static struct mutex mutex = MUTEX_INIT(RANK_SERVICE);
static TAILQ_HEAD(, grace_client) clients = TAILQ_HEAD_INITIALIZER(clients);
static struct table files;
static atomic_uint outstanding; /* clients that keep the grace period going */
static atomic_uint openers;	/* clients that may have opens to reclaim */

static void watch_changes(void);

void grace_join(struct grace_participant *participant)
{
	for (const struct grace_participant *each = participants; each; each = each->next)
		if (each == participant)
			return;
	participant->next = participants;
	participants = participant;
}

/* Nothing waits for it: the commit that puts a client on record includes it. */
static void record_lease(unsigned int lease_s)
{
	uint8_t body[XDR_UNIT];
	struct xdr_out out = xdr_out_make(body, sizeof(body));

	xdr_put_u32(&out, lease_s);
	records_put(LEASE_RECORD, xdr_written(&out), NULL);
}

static int load_lease(const char *name, struct slice body)
{
	struct xdr_in in = xdr_in_make(body);

	previous_lease_s = xdr_get_u32(&in);
	return 0;
}

static bool is_outstanding(const struct grace_client *client)
{
	return !client->returned || client->missing > 0;
}

/* Under the mutex, for a client that was outstanding. */
static void count_out(void)
{
	if (--outstanding == 0 && active)
		log_info("the grace period has ended: %s",
			 reclaiming ? "all that was on record is back" : "its time is up");
}

struct grace_client *grace_await(const struct grace_identity *identity,
				 const struct holding *holdings, size_t count)
{
	struct grace_client *client =
		calloc(1, sizeof(*client) + count * sizeof(*client->files) + identity->name.len);
	bool added = true;

	if (!client)
		return NULL;
	client->identity = *identity;
	client->identity.name.data =
		memcpy(client->files + count, identity->name.data, identity->name.len);
	client->returned = identity->protocol == GRACE_NLM;
	mutex_lock(&mutex);
	for (size_t i = 0; added && i < count; i++) {
		struct awaited_files *each = &client->files[i];

		each->holding = holdings[i];
		each->key = (struct files_key){ holdings[i].scope, holdings[i].first };
		added = table_add(&files, &each->node, TABLE_KEY(each->key));
		client->missing = client->count += added;
	}
	TAILQ_INSERT_TAIL(&clients, client, link);
	outstanding += is_outstanding(client);
	openers += identity->protocol != GRACE_NLM;
	mutex_unlock(&mutex);
	return added ? client : NULL;
}

static void stop_holding_back(struct grace_client *client, struct awaited_files *each)
{
	if (each->reclaimed)
		return;
	table_remove(&files, &each->node);
	each->reclaimed = true;
	client->missing--;
	if (!is_outstanding(client))
		count_out();
}

static void mark_returned(struct grace_client *client)
{
	if (!client->returned && !client->missing)
		count_out();
	client->returned = true;
}

void grace_note_reclaimed(struct grace_client *client, size_t index)
{
	mutex_lock(&mutex);
	stop_holding_back(client, &client->files[index]);
	mutex_unlock(&mutex);
}

void grace_note_return(struct grace_client *client)
{
	mutex_lock(&mutex);
	mark_returned(client);
	mutex_unlock(&mutex);
}

void grace_release(struct grace_client *client)
{
	bool last, last_opener;

	mutex_lock(&mutex);
	last_opener = client->identity.protocol != GRACE_NLM && --openers == 0;
	for (size_t i = 0; i < client->count; i++)
		stop_holding_back(client, &client->files[i]);
	mark_returned(client);
	TAILQ_REMOVE(&clients, client, link);
	last = TAILQ_EMPTY(&clients);
	if (last)
		active = reclaiming = false;
	mutex_unlock(&mutex);
	free(client);
	if (last_opener)
		removed_files_release();
	if (last)
		record_lease(nfs_settings.lease_s);
}

/* A client left on record could reclaim, after the next restart, what another has had since. */
static void forget_absent(void *unused)
{
	bool forgotten = true;

	for (struct grace_participant *each = participants; each; each = each->next)
		forgotten &= each->forget_absent();
	if (!forgotten)
		log_limited(LOG_ERR,
			    "the grace period goes on until the state directory is repaired");
	forgetting = false;
}

/* Ticks from the first deadline until grace has ended. */
static void on_timer(evutil_socket_t fd, short events, void *arg)
{
	int64_t left_ms = deadline - clock_ms();

	if (!active)
		return;
	if (left_ms <= 0) {
		reclaiming = false;
		if (!atomic_exchange(&forgetting, true) &&
		    rpc_run_in_background(forget_absent, NULL))
			forgetting = false;
	}
	rpc_timer_once(left_ms > 0 ? left_ms : RETRY_MS, on_timer, NULL);
}

/* An idle client learns of a restart only when it renews its lease: RFC 8881, 8.4.2.1. */
static unsigned int choose_length(void)
{
	if (nfs_settings.grace_s == GRACE_AUTOMATIC)
		return MAX(DEFAULT_GRACE_S, previous_lease_s);
	if (nfs_settings.grace_s < previous_lease_s)
		log_warn("grace is shorter than the last run's lease of %u s, so idle NFSv4 "
			 "clients may lose their locks",
			 previous_lease_s);
	return nfs_settings.grace_s;
}

static int begin_grace(void)
{
	unsigned int length_s = choose_length();

	deadline = clock_ms() + length_s * INT64_C(1000);
	latest_deadline = deadline + MAX_PROLONGED_MS;
	active = reclaiming = true;
	watch_changes();
	log_info("clients may reclaim their opens and locks for up to %u s", length_s);
	return rpc_timer_once(length_s * INT64_C(1000), on_timer, NULL) ? 0 : -ENOMEM;
}

int grace_start(void)
{
	bool anyone = !TAILQ_EMPTY(&clients);
	int err;

	previous_lease_s = nfs_settings.lease_s; /* the best guess, if none is on record */
	err = records_each(LEASE_RECORD, load_lease);
	if (err)
		return err;
	record_lease(anyone ? MAX(previous_lease_s, nfs_settings.lease_s) : nfs_settings.lease_s);
	records_flush(); /* a failure is logged, and refuses only those who need a record */
	return anyone ? begin_grace() : 0;
}

void grace_lengthen_lease(unsigned int lease_s)
{
	record_lease(active ? MAX(previous_lease_s, lease_s) : lease_s);
	nfs_settings.lease_s = lease_s;
}

void grace_prolong(void)
{
	int64_t wanted;

	if (!reclaiming)
		return;
	wanted = MIN(clock_ms() + CLIENT_RETRY_MS, latest_deadline);
	if (wanted > deadline)
		deadline = wanted;
}

bool grace_active(void)
{
	return active;
}

bool grace_allows_reclaim(void)
{
	return reclaiming;
}

/* A file system that is not known may be any. */
static bool is_held(struct holding wanted, unsigned int kinds)
{
	struct files_key key = { wanted.scope, wanted.first };

	for (struct table_node *node = table_find(&files, TABLE_KEY(key)); node;
	     node = table_next_equal(node)) {
		const struct holding *held =
			&container_of(node, struct awaited_files, node)->holding;

		if (held->kind & kinds &&
		    (!held->volume || !wanted.volume || held->volume == wanted.volume))
			return true;
	}
	return false;
}

/* Nobody can have had state on a file that has been made since the restart. */
static bool holds_back(const struct fs_inode *inode, struct holding file, unsigned int kinds)
{
	bool held = false;

	if (inode && inode->is_new)
		return false;
	mutex_lock(&mutex);
	for (enum held_scope scope = file.scope; !held && scope < SCOPES; scope++)
		held = is_held(holding_widen(file, scope), kinds);
	mutex_unlock(&mutex);
	return held;
}

bool grace_holds_back(const struct fs_node *node, unsigned int kinds)
{
	return unlikely(active) &&
	       holds_back(node ? fs_inode_of(node) : NULL, holding_of(node, 0, 0), kinds);
}

/* Whether the file may yet be reclaimed as delegated. */
static bool holds_back_change(const struct fs_inode *inode, uint32_t volume)
{
	return unlikely(active) &&
	       holds_back(inode, (struct holding){ .volume = volume, .first = inode->id.ino },
			  HELD_DELEGATIONS);
}

static void watch_changes(void)
{
	change_hold_back(holds_back_change);
	removed_files_start();
}

bool grace_awaits_opens(void)
{
	return openers > 0;
}

bool grace_holds_back_open(const struct fs_node *node, uint32_t access, uint32_t deny)
{
	return (deny && openers && !fs_inode_of(node)->is_new) ||
	       grace_holds_back(node, held_against_open(access, deny));
}

unsigned int grace_seconds_to_deadline(void)
{
	return (unsigned int)MAX((deadline - clock_ms() + 999) / 1000, 1);
}

unsigned int grace_seconds_left(void)
{
	return outstanding ? grace_seconds_to_deadline() : 0;
}

void grace_each_client(void (*visit)(const struct grace_client_info *client, void *arg), void *arg)
{
	const struct grace_client *client;

	mutex_lock(&mutex);
	TAILQ_FOREACH(client, &clients, link) {
		struct holding *holdings = calloc(client->count + 1, sizeof(*holdings));
		struct grace_client_info info = { client->identity, client->returned, holdings, 0 };

		for (size_t i = 0; holdings && i < client->count; i++)
			if (!client->files[i].reclaimed)
				holdings[info.count++] = client->files[i].holding;
		visit(&info, arg);
		free(holdings);
	}
	mutex_unlock(&mutex);
}

void grace_client_save(struct snapshot_out *out, const struct grace_client *client)
{
	xdr_put_u32(&out->xdr, client->identity.protocol);
	snapshot_put_addr(out, &client->identity.addr);
	xdr_put_opaque(&out->xdr, client->identity.name);
	xdr_put_u32(&out->xdr, (uint32_t)client->count);
	for (size_t i = 0; i < client->count; i++)
		holding_put(&out->xdr, &client->files[i].holding);
	for (size_t i = 0; i < client->count; i++)
		xdr_put_bool(&out->xdr, client->files[i].reclaimed);
	xdr_put_bool(&out->xdr, client->returned);
}

struct grace_client *grace_client_restore(struct snapshot_in *in)
{
	struct grace_identity identity = { .protocol = xdr_get_bounded(&in->xdr, GRACE_NFS4_1) };
	struct grace_client *client;
	struct holding *holdings;
	size_t count;

	identity.addr = snapshot_get_addr(in);
	identity.name = xdr_get_opaque(&in->xdr, UINT16_MAX);
	count = xdr_get_bounded(&in->xdr, UINT16_MAX);
	holdings = calloc(count + 1, sizeof(*holdings));
	if (!holdings)
		return NULL;
	for (size_t i = 0; i < count; i++)
		holdings[i] = holding_get(&in->xdr);
	client = grace_await(&identity, holdings, count);
	free(holdings);
	for (size_t i = 0; client && i < count; i++)
		if (xdr_get_bool(&in->xdr))
			grace_note_reclaimed(client, i);
	if (client && xdr_get_bool(&in->xdr))
		grace_note_return(client);
	return client;
}

static int save(struct snapshot_out *out)
{
	if (!active)
		return 0;
	xdr_put_bool(&out->xdr, reclaiming);
	snapshot_put_time(out, deadline);
	snapshot_put_time(out, latest_deadline);
	xdr_put_u32(&out->xdr, previous_lease_s);
	return 0;
}

/* Nobody is awaited if the successor does not serve their protocol. */
static int restore(struct snapshot_in *in)
{
	active = !TAILQ_EMPTY(&clients);
	watch_changes();
	reclaiming = xdr_get_bool(&in->xdr) && active;
	deadline = snapshot_get_time(in);
	latest_deadline = snapshot_get_time(in);
	previous_lease_s = xdr_get_u32(&in->xdr);
	return rpc_timer_once(0, on_timer, NULL) ? 0 : -ENOMEM;
}

const struct snapshot_section grace_section = { "grace", 1, .save = save, .restore = restore };
