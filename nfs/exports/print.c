/* The table as the stock exportfs prints it. */
#include <inttypes.h>

#include "nfs/exports/draft.h"

void exports_print_word(const char *word, FILE *out)
{
	for (const unsigned char *c = (const unsigned char *)word; *c; c++) {
		if (*c <= ' ' || *c == 0x7f || *c == '"' || *c == '\\')
			fprintf(out, "\\%03o", *c);
		else
			fputc(*c, out);
	}
}

static bool same_rules(const struct export_flavor *a, const struct export_flavor *b)
{
	return a->read_only == b->read_only && a->secure == b->secure &&
	       a->root_squash == b->root_squash && a->all_squash == b->all_squash;
}

static void print_flavors(const struct export_entry *entry, bool with_port_rule, FILE *out)
{
	const struct export_flavor *begin = entry->flavors, *end = begin + entry->nflavors;

	for (const struct export_flavor *each = begin; each < end; each++)
		with_port_rule |= !each->secure;

	for (const struct export_flavor *each = begin; each < end; each++) {
		fputs(each > begin && same_rules(each - 1, each) ? ":" : ",sec=", out);
		fputs(options_flavor_name(each->flavor), out);
		if (each + 1 < end && same_rules(each, each + 1))
			continue;
		fputs(each->read_only ? ",ro" : ",rw", out);
		if (with_port_rule)
			fputs(each->secure ? ",secure" : ",insecure", out);
		fputs(each->root_squash ? ",root_squash" : ",no_root_squash", out);
		fputs(each->all_squash ? ",all_squash" : ",no_all_squash", out);
	}
}

static void print_xprtsec(const struct export_entry *entry, FILE *out)
{
	const char *before = ",xprtsec=";

	for (enum xprtsec mode = 0; mode < XPRTSEC_MODES; mode++) {
		if (export_entry_admits(entry, mode)) {
			fprintf(out, "%s%s", before, options_xprtsec_name(mode));
			before = ":";
		}
	}
}

void exports_print_options(const struct export_entry *entry, bool complete, FILE *out)
{
	fputs(entry->async ? "async" : "sync", out);
	fputs(entry->no_wdelay ? ",no_wdelay" : ",wdelay", out);
	fputs(entry->nohide ? ",nohide" : ",hide", out);
	fputs(entry->crossmnt ? ",crossmnt" : "", out);
	fputs(entry->subtree_check ? "" : ",no_subtree_check", out);
	fputs(entry->insecure_locks ? ",insecure_locks" : "", out);
	fputs(entry->exclusive ? ",exclusive" : "", out);
	fputs(entry->direct_read ? ",direct_read" : "", out);
	fputs(entry->kernel_handles ? ",kernel_handles" : "", out);
	if (entry->audit)
		fputs(entry->audit == EXPORT_AUDIT_ALL ? ",audit=all" : ",audit", out);
	fputs(entry->nordirplus ? ",nordirplus" : "", out);
	fputs(entry->security_label ? ",security_label" : "", out);
	fputs(entry->no_acl ? ",no_acl" : "", out);
	fputs(entry->pnfs ? ",pnfs" : "", out);
	if (entry->fsid.len == sizeof(uint32_t))
		fprintf(out, ",fsid=%" PRId32, (int32_t)load_be32(entry->fsid.bytes));
	if (entry->fsid_uuid)
		fprintf(out, ",fsid=%s", entry->fsid_uuid);
	fputs(entry->mountpoint ? ",mountpoint" : "", out);
	if (entry->mountpoint_path) {
		fputc('=', out);
		exports_print_word(entry->mountpoint_path, out);
	}
	if (entry->locations) {
		fputs(entry->refer ? ",refer=" : ",replicas=", out);
		exports_print_word(entry->locations, out);
	}
	if (entry->anonuid != EXPORT_ANON_ID)
		fprintf(out, ",anonuid=%" PRId32, (int32_t)entry->anonuid);
	if (entry->anongid != EXPORT_ANON_ID)
		fprintf(out, ",anongid=%" PRId32, (int32_t)entry->anongid);
	limits_print(&entry->limits, out);
	print_flavors(entry, complete, out);
	if (entry->xprtsec != EXPORT_ANY_XPRTSEC)
		print_xprtsec(entry, out);
}

char *exports_options_text(const struct export_entry *entry)
{
	char *text = NULL;
	size_t len;
	FILE *out = open_memstream(&text, &len);

	if (!out)
		return NULL;
	exports_print_options(entry, true, out);
	fclose(out);
	return text;
}

void exports_print(const struct exports_table *table, FILE *out)
{
	for (size_t i = 0; i < table->count; i++) {
		const struct export_config *exp = &table->exports[i];

		for (unsigned int j = 0; j < exp->nentries; j++) {
			exports_print_word(exp->path, out);
			fprintf(out, "  %s(", exp->entries[j].client);
			exports_print_options(&exp->entries[j], false, out);
			fputs(")\n", out);
		}
	}
}
