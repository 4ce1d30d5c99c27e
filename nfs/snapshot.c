#include "nfs/snapshot.h"

#include "nfs/base/settings.h"
#include "nfs/base/statedir.h"
#include "nfs/common/export_set.h"
#include "nfs/fs/pause.h"
#include "nfs/nlm/snapshot.h"
#include "nfs/programs.h"
#include "nfs/state/grace.h"
#include "nfs/state/records.h"
#include "rpc/util/log.h"

static unsigned int inherited_lease_s;
static atomic_uint evictions;

void nfs_begin_eviction(void)
{
	evictions++;
}

void nfs_end_eviction(void)
{
	evictions--;
}

bool nfs_can_hand_over(const struct reporter *reporter)
{
	if (evictions)
		return report(reporter, LOG_ERR, "a client is being evicted; try again");
	return !fs_any_paused() ||
	       report(reporter, LOG_ERR, "an export is paused; resume it first");
}

/* Shows whether two processes sign handles alike, and does not give the key away. */
static uint64_t identity_digest(void)
{
	return fs_stable_hash(slice_from_string("identity"), TABLE_KEY(server_identity.server_id));
}

/* The successor reads the client records from the disk, so all that were ordered must be there. */
static int save_server(struct snapshot_out *out)
{
	int err = records_settle();

	if (err) {
		out->obstacle = err == -EBUSY ? "the client records are being written"
					      : "the client records could not be written";
		return err;
	}
	xdr_put_u64(&out->xdr, identity_digest());
	xdr_put_u32(&out->xdr, nfs_settings.lease_s);
	return 0;
}

static int restore_server(struct snapshot_in *in)
{
	if (xdr_get_u64(&in->xdr) != identity_digest()) {
		log_error("the identity in %s is not that of the last server",
			  nfs_settings.state_dir);
		return -ESTALE;
	}
	/* Clients go on renewing at the pace that they were told. */
	inherited_lease_s = xdr_get_u32(&in->xdr);
	if (inherited_lease_s > nfs_settings.lease_s) {
		log_warn("the lease stays at %u s, since a shorter one needs a stop and a start",
			 inherited_lease_s);
		nfs_settings.lease_s = inherited_lease_s;
	}
	return records_start();
}

static void resume_server(void)
{
	if (nfs_settings.lease_s > inherited_lease_s)
		grace_lengthen_lease(nfs_settings.lease_s);
}

const struct snapshot_section nfs_server_section = {
	"server", 1, .save = save_server, .restore = restore_server, .resume = resume_server,
};

static int save_exports(struct snapshot_out *out)
{
	for (const struct nfs_export *exp = nfs_exports_in_service()->exports; exp;
	     exp = exp->next) {
		xdr_put_opaque(&out->xdr, exp->pseudo->path);
		xdr_put_u64(&out->xdr, exp->id);
		snapshot_put_definition(out, exp->fs);
	}
	return 0;
}

/* As in a reload, an export goes on if its path and its id are the same. */
static int restore_exports(struct snapshot_in *in)
{
	while (xdr_left(&in->xdr) > 0) {
		const struct nfs_pseudo_node *pseudo = nfs_pseudo_by_path(
			nfs_exports_in_service(), xdr_get_opaque(&in->xdr, PATH_MAX));
		const struct nfs_export *exp = pseudo ? pseudo->exp : NULL;
		uint64_t id = xdr_get_u64(&in->xdr);

		while (exp && exp->id != id)
			exp = exp->next_same_path;
		snapshot_define(in, exp && !nfs_export_is_closed(exp) ? exp->fs : NULL);
	}
	return 0;
}

const struct snapshot_section nfs_exports_section = { "exports", 1, .save = save_exports,
						      .restore = restore_exports };

static void put_waiter(struct fs_node *node, const struct lock_owner *owner,
		       const struct lock_range *range, bool held, void *arg)
{
	struct snapshot_out *out = arg;

	if (held)
		return;
	snapshot_put_reference(out, node);
	xdr_put_bool(&out->xdr, owner->protocol == LOCK_NLM);
	xdr_put_u64(&out->xdr, owner->client);
	xdr_put_u32(&out->xdr, owner->pid);
	xdr_put_opaque(&out->xdr, owner->name);
	lock_put_range(&out->xdr, range);
}

static int save_waiters(struct snapshot_out *out)
{
	return lock_each(put_waiter, out);
}

static int restore_waiter(struct snapshot_in *in)
{
	struct fs_node *node = snapshot_get_reference(in);
	struct lock_owner owner = { .protocol = xdr_get_bool(&in->xdr) ? LOCK_NLM : LOCK_NFS4 };
	struct lock_range range;

	owner.client = xdr_get_u64(&in->xdr);
	owner.pid = xdr_get_u32(&in->xdr);
	owner.name = xdr_get_opaque(&in->xdr, LOCK_MAX_NAME);
	range = lock_get_range(&in->xdr);
	if (!node)
		return 0;
	return owner.protocol == LOCK_NLM ? nlm_restore_waiter(node, &owner, &range)
					  : nfs4_restore_waiter(node, &owner, &range);
}

static int restore_waiters(struct snapshot_in *in)
{
	int err = 0;

	while (!err && xdr_left(&in->xdr) > 0)
		err = restore_waiter(in);
	return err;
}

const struct snapshot_section nfs_lock_waiters_section = { "lock waiters", 1, .save = save_waiters,
							   .restore = restore_waiters };
