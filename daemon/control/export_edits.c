/* An edit replaces an earlier one with the same targets, so the list is no longer than need be. */
#include "daemon/control/export_edits.h"

#include "daemon/service/service.h"

struct saved_edit {
	struct table_node node; /* by the part that names the targets */
	size_t len;
	uint8_t bytes[];
};

static struct table edits;
static uint64_t reloads_seen;
static bool incomplete; /* Memory ran out. */

static void forget(struct table_node *node)
{
	table_remove(&edits, node);
	free(container_of(node, struct saved_edit, node));
}

static void forget_all(void)
{
	TABLE_FOREACH(node, &edits)
		forget(node);
	incomplete = false;
}

static void forget_if_reloaded(void)
{
	struct service_status status = service_status();

	if (status.reloads - status.failed_reloads != reloads_seen)
		forget_all();
	reloads_seen = status.reloads - status.failed_reloads;
}

/* With its NUL, so that it can be used in place. */
static void put_text(struct xdr_out *out, const char *text)
{
	xdr_put_opaque(out, slice_make(text, strlen(text) + 1));
}

static const char *get_text(struct xdr_in *in)
{
	struct slice text = xdr_get_opaque(in, UINT32_MAX);

	if (text.len > 0 && text.data[text.len - 1] == '\0')
		return (const char *)text.data;
	xdr_fail(in);
	return "";
}

static size_t most_bytes(const struct export_edit *edit)
{
	size_t size = strlen(edit->flags) + strlen(edit->options) + 5 * XDR_UNIT;

	for (size_t i = 0; i < edit->count; i++)
		size += strlen(edit->targets[i].client) + strlen(edit->targets[i].path) +
			4 * XDR_UNIT;
	return size;
}

void export_edits_note(const struct export_edit *edit)
{
	size_t size = most_bytes(edit), targets_at;
	struct saved_edit *saved = malloc(sizeof(*saved) + size);
	struct table_node *earlier;
	struct xdr_out out;
	struct slice key;

	forget_if_reloaded();
	if (strchr(edit->flags, 'a') && strchr(edit->flags, 'u'))
		forget_all();
	if (!saved) {
		incomplete = true;
		return;
	}
	out = xdr_out_make(saved->bytes, size);
	put_text(&out, edit->flags);
	put_text(&out, edit->options);
	targets_at = out.len;
	xdr_put_u32(&out, (uint32_t)edit->count);
	for (size_t i = 0; i < edit->count; i++) {
		put_text(&out, edit->targets[i].client);
		put_text(&out, edit->targets[i].path);
	}
	saved->len = out.len;
	/* Edits without targets differ by their flags. */
	targets_at = edit->count > 0 ? targets_at : 0;
	key = slice_make(saved->bytes + targets_at, out.len - targets_at);
	earlier = table_find(&edits, key);
	if (earlier)
		forget(earlier);
	if (!table_add(&edits, &saved->node, key)) {
		free(saved);
		incomplete = true;
	}
}

static int save(struct snapshot_out *out)
{
	forget_if_reloaded();
	TABLE_FOREACH(node, &edits) {
		const struct saved_edit *saved = container_of(node, struct saved_edit, node);

		xdr_put_fixed(&out->xdr, saved->bytes, saved->len);
	}
	return incomplete ? -ENOMEM : 0;
}

static int repeat_edit(struct xdr_in *in)
{
	struct export_edit edit = { .flags = get_text(in) };
	bool good;

	edit.options = get_text(in);
	edit.count = xdr_get_bounded(in, xdr_left(in));
	edit.targets = calloc(edit.count + 1, sizeof(*edit.targets));
	if (!edit.targets)
		return -ENOMEM;
	for (size_t i = 0; i < edit.count; i++) {
		edit.targets[i].client = get_text(in);
		edit.targets[i].path = get_text(in);
	}
	good = !in->bad && exportfs_repeat(&edit);
	free(edit.targets);
	return good ? 0 : -EINVAL;
}

static int restore(struct snapshot_in *in)
{
	int err = 0;

	while (!err && xdr_left(&in->xdr) > 0)
		err = repeat_edit(&in->xdr);
	return err;
}

const struct snapshot_section export_edits_section = { "exportfs", 1, .save = save,
						       .restore = restore };
