/* The temporary limits, across an upgrade. */
#include "nfs/common/temporary_limits.h"
#include "rpc/util/snapshot.h"

static void save_one(const struct temporary_limit *limit, void *arg)
{
	struct snapshot_out *out = arg;

	xdr_put_u32(&out->xdr, (uint32_t)limit->party.scope);
	xdr_put_fixed(&out->xdr, limit->party.id, sizeof(limit->party.id));
	xdr_put_string(&out->xdr, limit->name);
	xdr_put_u64(&out->xdr, limit->rates[LIMIT_IOPS]);
	xdr_put_u64(&out->xdr, limit->rates[LIMIT_BANDWIDTH]);
	snapshot_put_time(out, limit->ends_ms);
}

static int save(struct snapshot_out *out)
{
	temporary_limits_each(save_one, out);
	return 0;
}

static int restore_one(struct snapshot_in *in)
{
	char name[PATH_MAX];
	struct temporary_limit limit = { .name = name };
	struct slice id;

	limit.party.scope = xdr_get_bounded(&in->xdr, LIMIT_SCOPES - 1);
	id = xdr_get_fixed(&in->xdr, sizeof(limit.party.id));
	snapshot_get_string(in, name, sizeof(name));
	limit.rates[LIMIT_IOPS] = xdr_get_u64(&in->xdr);
	limit.rates[LIMIT_BANDWIDTH] = xdr_get_u64(&in->xdr);
	limit.ends_ms = snapshot_get_time(in);
	if (in->xdr.bad)
		return -EBADMSG;
	memcpy(limit.party.id, id.data, id.len);
	return temporary_limit_set(&limit);
}

static int restore(struct snapshot_in *in)
{
	int err = 0;

	while (!err && xdr_left(&in->xdr) > 0)
		err = restore_one(in);
	return err;
}

const struct snapshot_section temporary_limits_section = {
	.name = "limits",
	.version = 1,
	.optional = true,
	.save = save,
	.restore = restore,
};
