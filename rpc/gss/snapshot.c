/* Kerberos contexts in a snapshot, with their windows, so that no call can be replayed. */
#include "rpc/gss/private.h"

static void put_keys(struct xdr_out *out, const struct enctype_keys *keys)
{
	xdr_put_u32(out, (uint32_t)enctype_number(keys));
	xdr_put_fixed(out, keys->checksum, sizeof(keys->checksum));
	xdr_put_fixed(out, keys->encryption, sizeof(keys->encryption));
	xdr_put_fixed(out, keys->integrity, sizeof(keys->integrity));
}

static int get_keys(struct xdr_in *in, struct enctype_keys *keys)
{
	int32_t number = (int32_t)xdr_get_u32(in);

	xdr_get_copy(in, keys->checksum, sizeof(keys->checksum));
	xdr_get_copy(in, keys->encryption, sizeof(keys->encryption));
	xdr_get_copy(in, keys->integrity, sizeof(keys->integrity));
	return enctype_set_type(keys, number);
}

static void put_context(const struct rpcsec_context *context, void *arg)
{
	struct xdr_out *out = arg;

	xdr_put_fixed(out, context->handle, sizeof(context->handle));
	xdr_put_opaque(out, context->principal.name);
	xdr_put_u64(out, (uint64_t)context->expires_at);
	put_keys(out, &context->keys.ours);
	put_keys(out, &context->keys.theirs);
	xdr_put_u32(out, context->keys.flags);
	xdr_put_u64(out, context->keys.next_number);
	xdr_put_u32(out, context->window.highest);
	for (size_t i = 0; i < ARRAY_SIZE(context->window.seen); i++)
		xdr_put_u64(out, context->window.seen[i]);
}

static int save(struct snapshot_out *out)
{
	rpcsec_contexts_each(put_context, &out->xdr);
	return 0;
}

static int restore_context(struct xdr_in *in)
{
	uint8_t handle[RPCSEC_HANDLE_SIZE];
	struct rpcsec_context *context;
	struct token_keys keys;
	struct slice name;
	int64_t expires_at;
	int err;

	xdr_get_copy(in, handle, sizeof(handle));
	name = xdr_get_opaque(in, UINT32_MAX);
	expires_at = (int64_t)xdr_get_u64(in);
	err = get_keys(in, &keys.ours) ?: get_keys(in, &keys.theirs);
	keys.flags = (uint8_t)xdr_get_bounded(in, UINT8_MAX);
	keys.next_number = xdr_get_u64(in);
	context = err ? NULL : rpcsec_context_insert(handle, &keys, name, expires_at);
	token_keys_fini(&keys);
	if (!context)
		return err ?: -ENOMEM;
	context->window.highest = xdr_get_u32(in);
	for (size_t i = 0; i < ARRAY_SIZE(context->window.seen); i++)
		context->window.seen[i] = xdr_get_u64(in);
	rpcsec_context_put(context);
	return 0;
}

static int restore(struct snapshot_in *in)
{
	int err = 0;

	if (!rpcsec_is_started())
		return snapshot_skip(in);
	while (!err && xdr_left(&in->xdr) > 0)
		err = restore_context(&in->xdr);
	return err;
}

/* A client that has lost its context makes another. */
const struct snapshot_section rpcsec_section = { "kerberos", 1, .optional = true, .save = save,
						 .restore = restore };
