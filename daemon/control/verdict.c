#include "daemon/control/verdict.h"

#include <stdarg.h>

#include "nfs/base/settings.h"
#include "nfs/exports/probe.h"
#include "rpc/gss/gss.h"
#include "xprt/tls/tls.h"

/* The way down a path on the server, one directory at a time. */
struct walk {
	const char *path;
	char prefix[2 * PATH_MAX]; /* the directory that it has come to */
	size_t len;
};

static PRINTF_LIKE(2) void because(struct verdict *verdict, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(verdict->reason, sizeof(verdict->reason), format, args);
	va_end(args);
}

/* The flavor that the client would use; or NULL, with the reason in @verdict. */
static const struct export_flavor *usable_flavor(const struct question *question,
						 struct verdict *verdict)
{
	const struct export_entry *entry = verdict->entry;
	struct rpcsec_complaint why_not;

	because(verdict, "the entry's sec= does not list %s", question->flavor ?: "any flavor");
	for (unsigned int i = 0; i < entry->nflavors; i++) {
		const struct export_flavor *flavor = &entry->flavors[i];
		const char *name = options_flavor_name(flavor->flavor);

		if (question->flavor && strcmp(question->flavor, name) != 0)
			continue;
		if (!rpc_is_kerberos(flavor->flavor) ||
		    rpcsec_check_keytab(nfs_settings.keytab, &why_not))
			return flavor;
		because(verdict, "sec=%s admits nobody: %s", name, why_not.text);
	}
	return NULL;
}

static const char *describe_proof(const struct export_flavor *flavor,
				  const struct export_entry *entry)
{
	if (rpc_is_kerberos(flavor->flavor))
		return "with a Kerberos ticket";
	if (flavor->secure && !export_entry_admits(entry, XPRTSEC_NONE))
		return "from a port below 1024";
	return flavor->secure ? "from a port below 1024 or over RDMA" : "from any port";
}

/* What xprtsec= asks of the client; or NULL, with the reason in @verdict, if none can meet it. */
static const char *describe_xprtsec(struct verdict *verdict)
{
	bool mutual = !export_entry_admits(verdict->entry, XPRTSEC_TLS);
	struct tls_complaint why_not;

	if (export_entry_admits(verdict->entry, XPRTSEC_NONE))
		return "";
	if (tls_is_usable(mutual, &why_not))
		return mutual ? ", only over TCP with xprtsec=mtls"
			      : ", only over TCP with xprtsec=tls";
	because(verdict, "xprtsec=%s admits nobody: %s", mutual ? "mtls" : "tls", why_not.text);
	return NULL;
}

static const char *describe_squash(const struct export_flavor *flavor)
{
	if (flavor->all_squash || flavor->flavor == RPC_AUTH_NONE)
		return "every user squashed";
	return flavor->root_squash ? "root squashed" : "root trusted";
}

static bool is_mount_point(const char *path)
{
	struct path_probe probe;

	return path_probe(path, &probe) == 0 && probe.is_mount_point;
}

static bool is_state_directory(const char *real)
{
	struct path_probe probe;

	return nfs_settings.state_dir[0] == '/' &&
	       path_probe(nfs_settings.state_dir, &probe) == 0 && strcmp(probe.real, real) == 0;
}

/* @path is tidy, and is @top or lies below it. */
static void walk_start(struct walk *walk, const char *top, const char *path)
{
	walk->path = path;
	walk->len = (size_t)snprintf(walk->prefix, sizeof(walk->prefix), "%s", top);
}

static bool walk_next(struct walk *walk)
{
	if (!walk->path[walk->len])
		return false;
	walk->len = (size_t)(strchrnul(walk->path + walk->len + 1, '/') - walk->path);
	*(char *)mempcpy(walk->prefix, walk->path, walk->len) = '\0';
	return true;
}

/* The client has come to @path by the entry in @verdict. */
static void judge_entry(const struct question *question, const char *path, struct verdict *verdict)
{
	const struct export_entry *entry = verdict->entry;
	const struct export_flavor *flavor = usable_flavor(question, verdict);
	const char *xprtsec = flavor ? describe_xprtsec(verdict) : NULL;
	const char *mount_point = export_entry_mount_point(verdict->exp, entry);
	struct path_probe probe;
	int err;

	if (!xprtsec)
		return;
	if (entry->refer) {
		because(verdict, "NFSv4 is referred to %s, and NFSv3 is refused", entry->locations);
		return;
	}
	err = path_probe(path, &probe);
	if (err != -ETIMEDOUT && mount_point && !is_mount_point(mount_point)) {
		because(verdict, "nothing is mounted on %s, as \"mountpoint\" demands",
			mount_point);
	} else if (err) {
		because(verdict, "%s: %s", path, path_probe_strerror(err));
	} else if (!probe.is_directory) {
		because(verdict, "%s is not a directory", path);
	} else if (is_state_directory(probe.real)) {
		because(verdict, "%s is the server's state directory, which no export serves",
			path);
	} else {
		verdict->admitted = true;
		verdict->flavor = flavor;
		because(verdict, "%s, %s, %s, under sec=%s%s",
			flavor->read_only ? "read-only" : "read-write", describe_squash(flavor),
			describe_proof(flavor, entry), options_flavor_name(flavor->flavor),
			xprtsec);
	}
}

static void undecided(const struct question *question, struct verdict *verdict)
{
	because(verdict,
		"the name service cannot say whether %s covers %s, so the client is told to retry",
		verdict->entry->client, addr_host(&question->addr).text);
}

static void not_exported(const struct question *question, const char *path, struct verdict *verdict)
{
	verdict->exp = NULL;
	verdict->entry = NULL;
	because(verdict, "%s is not exported%s", path,
		question->table->refused ? "; `rnfsd --check` lists the lines that were refused"
					 : "");
}

/*
 * Comes to the directory @path. If that is an export which applies, it goes into @verdict; one that
 * does not admit the client is kept only while no other does. False if the walk cannot go on.
 */
static bool visit(const struct question *question, const char *path, bool always_crosses,
		  struct verdict *verdict)
{
	const struct export_config *exp = exports_find(question->table, path);
	const struct export_entry *entry = NULL;
	int err = exp ? exports_match_address(exp, &question->addr, &entry) : -EACCES;
	bool mounted = verdict->entry && is_mount_point(path);

	if (err == -EAGAIN || (!err && (always_crosses || mounted || !verdict->entry ||
					export_entry_overrides(entry, verdict->entry)))) {
		verdict->exp = exp;
		verdict->entry = entry;
	} else if (exports_closed(question->table, path)) {
		not_exported(question, path, verdict);
	} else if (mounted && (exp || !verdict->entry->crossmnt)) {
		verdict->entry = NULL;
		because(verdict, "another file system is mounted on %s, and is not exported to %s",
			path, addr_host(&question->addr).text);
	} else if (exp && !verdict->entry) {
		verdict->exp = exp;
		because(verdict, "unmatched host: no entry for %s covers %s", path,
			addr_host(&question->addr).text);
	}
	if (err == -EAGAIN)
		undecided(question, verdict);
	return err != -EAGAIN;
}

void verdict_for_nfs3(const struct question *question, struct verdict *verdict)
{
	char path[2 * PATH_MAX];
	struct path_probe probe;
	struct walk walk;
	bool decided;

	exports_locate(question->table, question->path, path);
	path_probe(path, &probe);
	walk_start(&walk, "/", probe.real);
	not_exported(question, walk.path, verdict);
	decided = visit(question, "/", true, verdict);
	/* MOUNT never comes to an outer export if an inner one admits the client. */
	while (walk_next(&walk)) {
		struct verdict inner = { 0 };

		if (decided) {
			decided = visit(question, walk.prefix, true, verdict);
		} else if (visit(question, walk.prefix, true, &inner) && inner.entry) {
			*verdict = inner;
			decided = true;
		}
	}
	if (decided && verdict->entry)
		judge_entry(question, walk.path, verdict);
}

static bool has_root_entry(const struct export_config *exp)
{
	for (unsigned int i = 0; i < exp->nentries; i++)
		if (export_fsid_compare(&exp->entries[i].fsid, &EXPORT_FSID_ROOT) == 0)
			return true;
	return false;
}

/* Puts the client's export with fsid=0, if it has one, in @verdict. False if that is not known. */
static bool find_nfs4_root(const struct question *question, struct verdict *verdict)
{
	const struct exports_table *table = question->table;

	for (const struct export_config *exp = table->exports; exp < table->exports + table->count;
	     exp++) {
		const struct export_entry *entry;
		int err = has_root_entry(exp) ? exports_match_address(exp, &question->addr, &entry)
					      : -EACCES;

		if (err == -EAGAIN ||
		    (!err && export_fsid_compare(&entry->fsid, &EXPORT_FSID_ROOT) == 0 &&
		     (!verdict->entry || entry->order < verdict->entry->order))) {
			verdict->exp = exp;
			verdict->entry = entry;
		}
		if (err == -EAGAIN) {
			undecided(question, verdict);
			return false;
		}
	}
	return true;
}

static void blame_root(const char *root, struct verdict *verdict)
{
	size_t len = strlen(verdict->reason);

	snprintf(verdict->reason + len, sizeof(verdict->reason) - len,
		 "; this client's paths start at %s, which has fsid=0", root);
}

/* Walks from @root to @path. Returns false if the name service cannot say where that leads. */
static bool walk_nfs4(const struct question *question, const char *root, const char *path,
		      struct verdict *verdict)
{
	struct walk walk;
	bool decided;

	walk_start(&walk, root, path);
	not_exported(question, path, verdict);
	do
		decided = visit(question, walk.prefix, false, verdict);
	while (decided && walk_next(&walk));
	return decided;
}

void verdict_for_nfs4(const struct question *question, struct verdict *verdict)
{
	char asked[PATH_MAX + 1] = "", path[2 * PATH_MAX] = "";
	struct path_probe probe;
	const char *root;
	bool decided;

	if (!find_nfs4_root(question, verdict))
		return;
	verdict->root = root = verdict->entry ? verdict->exp->path : "/";
	path_append_tidily(asked, question->path);
	path_append_tidily(path, root);
	path_append_tidily(path, asked);
	decided = walk_nfs4(question, root, path, verdict);

	/* The client itself follows a symbolic link, and sees only those inside its exports. */
	path_probe(path, &probe);
	if (decided && verdict->entry && strcmp(probe.real, path) != 0) {
		if (path_is_within(probe.real, root))
			decided = walk_nfs4(question, root, probe.real, verdict);
		else
			not_exported(question, probe.real, verdict);
	}
	if (decided && verdict->entry)
		judge_entry(question, probe.real, verdict);
	if (!verdict->admitted && root[1])
		blame_root(root, verdict);
}
