/*
 * The reply cache in a snapshot. A full cache takes too long to copy during the pause, and a kept
 * reply never changes. So one section has all of it, and is saved while the server still serves,
 * and another has only the replies that have been given since.
 */
#include "rpc/proto/drc_private.h"

static int64_t bulk_saved_at;

static void put_entry(const struct drc_entry *entry, bool bulk, void *arg)
{
	const struct rpc_program *program = rpc_program_at(entry->key.program);
	const struct drc_key *key = &entry->key;
	struct xdr_out *out = arg;

	xdr_put_u32(out, program->number);
	xdr_put_u32(out, program->version);
	xdr_put_u32(out, key->procedure);
	xdr_put_u64(out, key->checksum);
	xdr_put_fixed(out, key->host, sizeof(key->host));
	xdr_put_bool(out, key->family == AF_INET6);
	xdr_put_bool(out, key->reserved_port);
	xdr_put_u32(out, key->xprtsec);
	xdr_put_u32(out, key->xid);
	xdr_put_u32(out, key->flavor);
	xdr_put_u32(out, key->args_len);
	xdr_put_bool(out, bulk);
	xdr_put_u64(out, (uint64_t)entry->answered_at);
	xdr_put_opaque(out, slice_make(entry->results, entry->results_len));
}

static int save_since(struct snapshot_out *out, int64_t since)
{
	xdr_put_u64(&out->xdr, drc_checksum_seed);
	drc_each(since, put_entry, &out->xdr);
	return 0;
}

static int save_bulk(struct snapshot_out *out)
{
	bulk_saved_at = clock_ms();
	return save_since(out, 0);
}

static int save_latest(struct snapshot_out *out)
{
	return save_since(out, bulk_saved_at);
}

/* Programs are numbered as they start, which depends on the settings. */
static bool get_program(struct xdr_in *in, uint8_t *index)
{
	uint32_t number = xdr_get_u32(in), version = xdr_get_u32(in);
	const struct rpc_program *program;

	for (*index = 0; (program = rpc_program_at(*index)); ++*index) {
		if (program->number == number && program->version == version)
			return true;
	}
	return false;
}

static int restore_entry(struct xdr_in *in)
{
	struct drc_key key;
	bool served = get_program(in, &key.program), bulk;
	struct slice results;
	int64_t answered_at;

	key.procedure = (uint8_t)xdr_get_bounded(in, UINT8_MAX);
	key.checksum = xdr_get_u64(in);
	xdr_get_copy(in, key.host, sizeof(key.host));
	key.family = xdr_get_bool(in) ? AF_INET6 : AF_INET;
	key.reserved_port = xdr_get_bool(in);
	key.xprtsec = xdr_get_bounded(in, XPRTSEC_MTLS);
	key.xid = xdr_get_u32(in);
	key.flavor = xdr_get_u32(in);
	key.args_len = xdr_get_u32(in);
	bulk = xdr_get_bool(in);
	answered_at = (int64_t)xdr_get_u64(in);
	results = xdr_get_opaque(in, UINT32_MAX);
	return served && !in->bad ? drc_insert(&key, bulk, answered_at, results) : 0;
}

static int restore(struct snapshot_in *in)
{
	int err = 0;

	drc_checksum_seed = xdr_get_u64(&in->xdr);
	while (!err && xdr_left(&in->xdr) > 0)
		err = restore_entry(&in->xdr);
	return err;
}

const struct snapshot_section drc_bulk_section = { "replies", 1, .save = save_bulk,
						   .restore = restore };
const struct snapshot_section drc_latest_section = { "latest replies", 1, .save = save_latest,
						     .restore = restore };
