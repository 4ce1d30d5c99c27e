/*
 * The options of exports(5). Each is enforced, or means nothing here and restricts nothing, or is
 * refused. Later options override earlier ones.
 *
 * ro, secure and the squash options are kept for each security flavor. They apply to the flavors
 * of the last sec= in their list or, before any, to all that the entry has. As in the stock tool, a
 * new flavor starts with whatever was said last, even of another flavor.
 */
#include <ctype.h>
#include <stdlib.h>

#include "nfs/exports/draft.h"
#include "nfs/exports/locations.h"

#define ALL_FLAVORS (~0U)

struct option_list {
	struct draft *draft;
	struct export_entry *entry;
	struct origin at;
	const char *name;    /* of the option whose value is being taken */
	unsigned int active; /* a bit for each flavor that options now apply to */

	/* A bit for each row of switches[] that widens access. */
	unsigned int granted;			    /* said under some sec=, and still in force */
	unsigned int inherited[EXPORT_MAX_FLAVORS]; /* reached a flavor only by carrying over */
};

#define ENTRY(field)  .offset = offsetof(struct export_entry, field)
#define FLAVOR(field) .offset = offsetof(struct export_flavor, field), .per_flavor = true

/* For a flavor, "off" is the side that widens access. */
static const struct option_switch {
	const char *on, *off;
	size_t offset;
	bool per_flavor;
	const char *no_effect; /* why "on" does nothing here, if a client would notice */
} switches[] = {
	{ "ro", "rw", FLAVOR(read_only) },
	{ "secure", "insecure", FLAVOR(secure) },
	{ "root_squash", "no_root_squash", FLAVOR(root_squash) },
	{ "all_squash", "no_all_squash", FLAVOR(all_squash) },
	{ "async", "sync", ENTRY(async) },
	{ "exclusive", "no_exclusive", ENTRY(exclusive) },
	{ "direct_read", "no_direct_read", ENTRY(direct_read) },
	{ "kernel_handles", "no_kernel_handles", ENTRY(kernel_handles) },
	{ "no_wdelay", "wdelay", ENTRY(no_wdelay) },
	{ "nohide", "hide", ENTRY(nohide) },
	{ "crossmnt", "nocrossmnt", ENTRY(crossmnt) },
	{ "subtree_check", "no_subtree_check", ENTRY(subtree_check) },
	{ "insecure_locks", "secure_locks", ENTRY(insecure_locks) },
	{ "no_auth_nlm", "auth_nlm", ENTRY(insecure_locks) },
	{ "no_acl", "acl", ENTRY(no_acl) },
	{ "pnfs", "no_pnfs", ENTRY(pnfs),
	  .no_effect = "layouts are not offered, and all data passes through this server" },
	{ "nordirplus", NULL, ENTRY(nordirplus) },
	{ "security_label", NULL, ENTRY(security_label),
	  .no_effect = "clients can neither read nor set security labels" },
};

static const struct {
	const char *name;
	uint32_t flavor;
} flavor_names[] = {
	{ "sys", RPC_AUTH_SYS },     { "none", RPC_AUTH_NONE },	  { "krb5", RPC_AUTH_KRB5 },
	{ "krb5i", RPC_AUTH_KRB5I }, { "krb5p", RPC_AUTH_KRB5P }, { "unix", RPC_AUTH_SYS },
	{ "null", RPC_AUTH_NONE },
};

static_assert(ARRAY_SIZE(flavor_names) <= EXPORT_MAX_FLAVORS, "an entry can list every flavor");

struct export_entry options_default(void)
{
	struct export_flavor sys = {
		.flavor = RPC_AUTH_SYS,
		.read_only = true,
		.secure = true,
		.root_squash = true,
	};

	return (struct export_entry){
		.flavors = { sys },
		.nflavors = 1,
		.implied_sys = true,
		.next_flavor = sys,
		.xprtsec = EXPORT_ANY_XPRTSEC,
		.anonuid = EXPORT_ANON_ID,
		.anongid = EXPORT_ANON_ID,
	};
}

const char *options_flavor_name(uint32_t flavor)
{
	for (size_t i = 0; i < ARRAY_SIZE(flavor_names); i++)
		if (flavor_names[i].flavor == flavor)
			return flavor_names[i].name;
	return "unknown";
}

static void set_switch(struct option_list *list, const struct option_switch *row, bool value)
{
	struct export_entry *entry = list->entry;
	unsigned int bit = 1U << (row - switches);

	if (!row->per_flavor) {
		*((bool *)entry + row->offset) = value;
		return;
	}
	*((bool *)&entry->next_flavor + row->offset) = value;
	list->granted &= ~bit;
	if (!value && list->active != ALL_FLAVORS)
		list->granted |= bit;
	for (unsigned int i = 0; i < entry->nflavors; i++) {
		if (list->active & (1U << i)) {
			*((bool *)&entry->flavors[i] + row->offset) = value;
			list->inherited[i] &= ~bit;
		}
	}
}

static void activate_flavor(struct option_list *list, uint32_t flavor)
{
	struct export_entry *entry = list->entry;
	unsigned int i = 0;

	while (i < entry->nflavors && entry->flavors[i].flavor != flavor)
		i++;
	if (i == entry->nflavors) {
		entry->flavors[entry->nflavors++] = entry->next_flavor;
		entry->flavors[i].flavor = flavor;
		list->inherited[i] = list->granted;
	}
	list->active |= 1U << i;
}

static bool take_sec(struct option_list *list, char *value)
{
	if (list->entry->implied_sys)
		list->entry->nflavors = 0;
	list->entry->implied_sys = false;
	list->active = 0;

	for (const char *name; (name = strsep(&value, ":"));) {
		size_t i = 0;

		while (i < ARRAY_SIZE(flavor_names) && strcmp(flavor_names[i].name, name) != 0)
			i++;
		if (i == ARRAY_SIZE(flavor_names))
			return draft_error(list->draft, list->at,
					   "unknown security flavor \"%s\"; use sys, none, krb5, "
					   "krb5i or krb5p, with colons between them",
					   name);
		activate_flavor(list, flavor_names[i].flavor);
	}
	return true;
}

/* The stock tool prints large values as negative, so both spellings name one value. */
static bool parse_u32(const char *text, int base, uint32_t *value)
{
	long long number;
	char *end;

	if (!isdigit((unsigned char)text[text[0] == '-']))
		return false;
	number = strtoll(text, &end, base);
	*value = (uint32_t)number;
	return !*end && number >= INT32_MIN && number <= UINT32_MAX;
}

static bool take_id(struct option_list *list, const char *name, const char *value, uint32_t *id)
{
	if (!parse_u32(value, 10, id))
		return draft_error(
			list->draft, list->at,
			"%s=%s is not a 32-bit number; write the number that `id` prints", name,
			value);
	if (*id == UINT32_MAX)
		draft_warn(list->draft, list->at,
			   "no process can take %s=%s, so squashed requests will be denied; use "
			   "%d",
			   name, value, EXPORT_ANON_ID);
	return true;
}

static bool take_anonuid(struct option_list *list, char *value)
{
	return take_id(list, "anonuid", value, &list->entry->anonuid);
}

static bool take_anongid(struct option_list *list, char *value)
{
	return take_id(list, "anongid", value, &list->entry->anongid);
}

/* 32 hexadecimal digits, with any punctuation. */
static bool parse_uuid(const char *text, uint8_t uuid[EXPORT_MAX_FSID])
{
	size_t digits = 0;

	memset(uuid, 0, EXPORT_MAX_FSID);
	for (; *text; text++) {
		int c = tolower((unsigned char)*text);

		if (ispunct(c) && !strchr("\"\\()", c))
			continue;
		if (!isxdigit(c) || digits == 2 * EXPORT_MAX_FSID)
			return false;
		uuid[digits / 2] = uuid[digits / 2] << 4 | (isdigit(c) ? c - '0' : c - 'a' + 10);
		digits++;
	}
	return digits == 2 * EXPORT_MAX_FSID;
}

static bool take_fsid(struct option_list *list, char *value)
{
	struct export_entry *entry = list->entry;
	struct export_fsid uuid = { .len = EXPORT_MAX_FSID };
	uint32_t number = 0;

	/* An entry can have one of each, and then the number counts. */
	if (parse_uuid(value, uuid.bytes)) {
		entry->fsid_uuid = draft_keep(list->draft, value);
		if (entry->fsid.len != sizeof(number))
			entry->fsid = uuid;
	} else if (strcmp(value, "root") == 0 || parse_u32(value, 0, &number)) {
		entry->fsid = (struct export_fsid){ .len = sizeof(number) };
		store_be32(entry->fsid.bytes, number);
	} else {
		return draft_error(list->draft, list->at,
				   "bad fsid \"%s\"; write a 32-bit number, root, or a UUID of 32 "
				   "hexadecimal digits",
				   value);
	}
	return true;
}

static bool take_mountpoint(struct option_list *list, char *value)
{
	if (*value && *value != '/')
		return draft_error(list->draft, list->at,
				   "mount point \"%s\" is not absolute; start it with /", value);
	list->entry->mountpoint = true;
	list->entry->mountpoint_path = *value ? draft_keep(list->draft, value) : NULL;
	return true;
}

const char *options_xprtsec_name(enum xprtsec mode)
{
	static const char *const names[XPRTSEC_MODES] = { "none", "tls", "mtls" };

	return names[mode];
}

static bool take_xprtsec(struct option_list *list, char *value)
{
	list->entry->xprtsec = 0;
	for (const char *name; (name = strsep(&value, ":"));) {
		enum xprtsec mode = 0;

		while (mode < XPRTSEC_MODES && strcmp(options_xprtsec_name(mode), name) != 0)
			mode++;
		if (mode == XPRTSEC_MODES)
			return draft_error(list->draft, list->at,
					   "unknown xprtsec mode \"%s\"; use none, tls or mtls",
					   name);
		list->entry->xprtsec |= 1U << mode;
	}
	return true;
}

static bool take_audit(struct option_list *list, char *value)
{
	if (!*value)
		list->entry->audit = EXPORT_AUDIT_CHANGES;
	else if (strcmp(value, "all") == 0)
		list->entry->audit = EXPORT_AUDIT_ALL;
	else if (strcmp(value, "none") == 0)
		list->entry->audit = EXPORT_AUDIT_NONE;
	else
		return draft_error(
			list->draft, list->at,
			"unknown audit level \"%s\"; write audit, audit=all or audit=none", value);
	return true;
}

static bool take_reexport(struct option_list *list, char *value)
{
	if (strcmp(value, "none") == 0)
		return true;
	if (strcmp(value, "auto-fsidnum") != 0 && strcmp(value, "predefined-fsidnum") != 0)
		return draft_error(
			list->draft, list->at,
			"unknown reexport mode \"%s\"; remove the option, which has no effect",
			value);
	draft_warn(list->draft, list->at,
		   "reexport has no effect: NFS mounts are exported without fsid numbers or fsidd");
	return true;
}

static bool take_locations(struct option_list *list, const char *value, bool refer)
{
	if (!locations_valid(value))
		return draft_error(list->draft, list->at,
				   "bad location \"%s\"; write /PATH@HOST, with + between hosts, : "
				   "between locations, and an IPv6 address in brackets",
				   value);
	list->entry->refer = refer;
	list->entry->locations = draft_keep(list->draft, value);
	return true;
}

static bool take_refer(struct option_list *list, char *value)
{
	return take_locations(list, value, true);
}

static bool take_replicas(struct option_list *list, char *value)
{
	return take_locations(list, value, false);
}

static bool take_limit(struct option_list *list, char *value)
{
	struct export_limits *limits = &list->entry->limits;
	const char *remedy = limits_parse_option(limits, list->name, value);

	list->entry->has_limits = !limits_equal(limits, &(struct export_limits){ 0 });
	return !remedy ||
	       draft_error(list->draft, list->at, "bad %s \"%s\"; %s", list->name, value, remedy);
}

static const struct {
	const char *name;
	bool (*take)(struct option_list *list, char *value); /* "" if there is none */
} valued[] = {
	{ "sec", take_sec },	       { "anonuid", take_anonuid },
	{ "anongid", take_anongid },   { "fsid", take_fsid },
	{ "mp", take_mountpoint },     { "mountpoint", take_mountpoint },
	{ "xprtsec", take_xprtsec },   { "refer", take_refer },
	{ "replicas", take_replicas }, { "reexport", take_reexport },
	{ "client_iops", take_limit }, { "client_bandwidth", take_limit },
	{ "user_iops", take_limit },   { "user_bandwidth", take_limit },
	{ "export_iops", take_limit }, { "export_bandwidth", take_limit },
	{ "audit", take_audit },
};

void options_each_name(void (*visit)(const char *name))
{
	for (size_t i = 0; i < ARRAY_SIZE(switches); i++) {
		visit(switches[i].on);
		if (switches[i].off)
			visit(switches[i].off);
	}
	for (size_t i = 0; i < ARRAY_SIZE(valued); i++)
		visit(valued[i].name);
}

static bool take_option(struct option_list *list, char *option)
{
	size_t name_len = strcspn(option, "=");

	for (const struct option_switch *row = switches; row < switches + ARRAY_SIZE(switches);
	     row++) {
		bool on = strcmp(option, row->on) == 0;

		if (on || (row->off && strcmp(option, row->off) == 0)) {
			if (on && row->no_effect)
				draft_warn(list->draft, list->at, "%s has no effect: %s", option,
					   row->no_effect);
			set_switch(list, row, on);
			return true;
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(valued); i++) {
		list->name = valued[i].name;
		if (slice_equal(slice_make(option, name_len), slice_from_string(list->name)))
			return valued[i].take(list, option + name_len + (option[name_len] == '='));
	}

	return draft_error(list->draft, list->at, "unknown option \"%s\"; %s", option,
			   isupper((unsigned char)option[0])
				   ? "options are written in lower case"
				   : "correct or remove it (mount options belong on the client)");
}

static void warn_of_inheritance(const struct option_list *list)
{
	for (unsigned int i = 0; i < list->entry->nflavors; i++)
		for (size_t row = 0; row < ARRAY_SIZE(switches); row++)
			if (list->inherited[i] & (1U << row))
				draft_warn(
					list->draft, list->at,
					"sec=%s inherits %s from the sec= before it; write %s or "
					"%s after it",
					options_flavor_name(list->entry->flavors[i].flavor),
					switches[row].off, switches[row].on, switches[row].off);
}

bool options_parse(struct draft *draft, char *text, struct export_entry *entry)
{
	struct option_list list = {
		.draft = draft,
		.entry = entry,
		.at = entry_origin(entry),
		.active = ALL_FLAVORS,
	};

	for (char *option; (option = strsep(&text, ","));)
		if (*option && !take_option(&list, option))
			return false;
	if (entry->kernel_handles && entry->subtree_check)
		return draft_error(draft, list.at,
				   "kernel_handles cannot go with subtree_check, under which the "
				   "kernel's handles name a parent too; remove one of them");
	warn_of_inheritance(&list);
	return true;
}
