#include "daemon/config/settings.h"

#include <ctype.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/config/control_path.h"

#define DEFAULT_CONFIG "/etc/rnfsd.conf"

#define FIELD(field)		offsetof(struct settings, field), sizeof(((struct settings *)0)->field)
#define BOOL(field)		SETTING_BOOL, FIELD(field), 0, 1
#define NUMBER(field, min, max) SETTING_NUMBER, FIELD(field), min, max
#define PORT(field)		NUMBER(field, 1, UINT16_MAX)
#define PATH(field, min, max)	SETTING_PATH, FIELD(field), min, max

static const struct setting table[] = {
	{ "listen", SETTING_ADDRESSES, FIELD(listen), 0, 0 },
	{ "port", PORT(port) },
	{ "mount_port", PORT(mount_port) },
	{ "udp", BOOL(nfs.udp) },
	{ "rdma", BOOL(rdma) },
	{ "rdma_port", PORT(rdma_port) },
	{ "rdma_fabrics", SETTING_FABRICS, FIELD(rdma_clients.fabrics), 0, 0 },
	{ "rdma_legacy", SETTING_LEGACY, FIELD(rdma_clients.legacy), 0, 0 },
	{ "rdma_relaxed_ordering", BOOL(rdma_clients.relaxed_ordering) },
	{ "rdma_remote_invalidation", BOOL(rdma_clients.remote_invalidation) },
	{ "v3", BOOL(nfs.v3) },
	{ "v4", BOOL(nfs.v4) },
	{ "v4_0", BOOL(nfs.v4_minor[0]) },
	{ "v4_1", BOOL(nfs.v4_minor[1]) },
	{ "v4_2", BOOL(nfs.v4_minor[2]) },
	{ "lease", NUMBER(nfs.lease_s, 1, 3600) },
	{ "grace", NUMBER(nfs.grace_s, 0, 3600) },
	{ "owner_names", BOOL(nfs.owner_names) },
	{ "max_client_state", NUMBER(nfs.max_client_state, 16, 16777216) },
	{ "delegations", BOOL(nfs.delegations) },
	{ "write_delegations", BOOL(nfs.write_delegations) },
	{ "insecure_quota", BOOL(nfs.insecure_quota) },
	{ "nlm", BOOL(nfs.nlm) },
	{ "manage_gids", BOOL(nfs.manage_gids) },
	{ "keytab", PATH(nfs.keytab, 1, sizeof(nfs_settings.keytab) - 1) },
	{ "max_gss_contexts", NUMBER(nfs.max_gss_contexts, 1, 16777216) },
	{ "tls_certificate", PATH(tls.certificate, 0, TLS_MAX_PATH - 1) },
	{ "tls_key", PATH(tls.key, 0, TLS_MAX_PATH - 1) },
	{ "tls_client_ca", PATH(tls.client_ca, 0, TLS_MAX_PATH - 1) },
	{ "tls_crl", PATH(tls.crl, 0, TLS_MAX_PATH - 1) },
	{ "exports", PATH(exports, 1, SETTING_MAX_TEXT - 1) },
	{ "state_dir", PATH(state_dir, 1, SETTING_MAX_TEXT - 1) },
	{ "nfs_conf", PATH(nfs_conf, 0, SETTING_MAX_TEXT - 1) },
	{ "control_socket", PATH(control_socket, 1, CONTROL_MAX_PATH) },
	{ "audit_log", PATH(audit_log, 1, SETTING_MAX_TEXT - 1) },
	{ "log_level", SETTING_LOG_LEVEL, FIELD(log_level), 0, 0 },
	{ "slow_call_ms", NUMBER(slow_call_ms, 10, 3600000) },
	{ "metrics_port", NUMBER(metrics_port, 0, UINT16_MAX) },
	{ "metrics_listen", SETTING_ADDRESSES, FIELD(metrics_listen), 0, 0 },
	{ "loops", NUMBER(rpc.loops, 0, 1024) },
	{ "memory_budget_mib", NUMBER(memory_budget_mib, 8, 1024 * 1024) },
	{ "max_connections", NUMBER(rpc.max_connections, 1, 1024 * 1024) },
	{ "stall_timeout", NUMBER(rpc.stall_timeout_s, 1, 86400) },
	{ "io_uring", BOOL(nfs.io_uring) },
	{ "max_blocked", NUMBER(rpc.max_blocked, 1, 4096) },
	{ "upcall_timeout_ms", NUMBER(rpc.upcall_timeout_ms, 1, 600000) },
	{ "upcall_ttl", NUMBER(rpc.upcall_ttl_s, 1, 86400) },
	{ "testing.defer_ms", NUMBER(rpc.force_defer_ms, 0, 60000) },
	{ "testing.defer_times", NUMBER(rpc.force_defer_times, 0, 16) },
	{ "testing.always_hand_off", BOOL(rpc.always_hand_off) },
};

static_assert(ARRAY_SIZE(table) <= MAX_SETTINGS, "each setting has room for its origin");

static const char *const level_names[] = {
	[LOG_ERR] = "error",
	[LOG_WARNING] = "warning",
	[LOG_INFO] = "info",
	[LOG_DEBUG] = "debug",
};

int log_level_parse(const char *name)
{
	for (size_t level = 0; level < ARRAY_SIZE(level_names); level++)
		if (level_names[level] && strcmp(level_names[level], name) == 0)
			return (int)level;
	return -1;
}

const char *log_level_name(int level)
{
	if (level_names[level])
		return level_names[level];
	return level_names[level < LOG_ERR ? LOG_ERR : LOG_INFO];
}

const struct setting *setting_at(unsigned int index)
{
	return index < ARRAY_SIZE(table) ? &table[index] : NULL;
}

const struct setting *setting_find(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(table); i++)
		if (strcmp(table[i].name, name) == 0)
			return &table[i];
	return NULL;
}

const struct setting *setting_find_similar(const char *name)
{
	const struct setting *setting;

	for (unsigned int i = 0; (setting = setting_at(i)); i++) {
		const char *a = name, *b = setting->name;

		while (*a && (strncasecmp(a, b, 1) == 0 || (*a == '-' && *b == '_')))
			a++, b++;
		if (!*a && !*b)
			break;
	}
	return setting;
}

bool setting_differs(const struct setting *setting, const struct settings *a,
		     const struct settings *b)
{
	const char *left = (const char *)a + setting->offset;
	const char *right = (const char *)b + setting->offset;

	if (setting->type == SETTING_PATH || setting->type == SETTING_ADDRESSES)
		return strcmp(left, right) != 0;
	return memcmp(left, right, setting->size) != 0;
}

void setting_describe(const struct setting *setting, char *text, size_t size)
{
	switch (setting->type) {
	case SETTING_BOOL:
		snprintf(text, size, "true or false");
		break;
	case SETTING_NUMBER:
		snprintf(text, size, "a whole number from %u to %u", setting->min, setting->max);
		break;
	case SETTING_PATH:
		snprintf(text, size, "a path of %u to %u bytes", setting->min, setting->max);
		break;
	case SETTING_ADDRESSES:
		snprintf(text, size, "numeric addresses, such as \"192.0.2.1\" or \"::1\"");
		break;
	case SETTING_LOG_LEVEL:
		snprintf(text, size, "\"error\", \"warning\", \"info\" or \"debug\"");
		break;
	case SETTING_FABRICS:
		snprintf(text, size,
			 "some of \"infiniband\", \"roce-v1\", \"roce-v2\" and \"iwarp\"");
		break;
	case SETTING_LEGACY:
		snprintf(text, size, "\"auto\", \"always\" or \"never\"");
		break;
	}
}

/* The spellings of nfs.conf(5), in pairs. */
static bool parse_bool(const char *text, bool *value)
{
	static const char *const words[] = { "false", "true", "f",   "t",  "no", "yes",
					     "n",     "y",    "off", "on", "0",	 "1" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (strcasecmp(words[i], text) == 0) {
			*value = i % 2;
			return true;
		}
	}
	return false;
}

static bool parse_number(const struct setting *setting, const char *text, unsigned int *value)
{
	char *end;
	unsigned long number = strtoul(text, &end, 10);

	*value = (unsigned int)number;
	return isdigit((unsigned char)text[0]) && !*end && number >= setting->min &&
	       number <= setting->max;
}

static bool are_addresses(const char *text)
{
	char copy[SETTING_MAX_TEXT], *rest = copy;
	union net_addr addr;

	if (snprintf(copy, sizeof(copy), "%s", text) >= (int)sizeof(copy))
		return false;
	while (rest)
		if (!addr_parse(strsep(&rest, ","), &addr))
			return false;
	return true;
}

static bool store(const struct setting *setting, void *field, const char *text)
{
	switch (setting->type) {
	case SETTING_BOOL:
		return parse_bool(text, field);
	case SETTING_NUMBER:
		return parse_number(setting, text, field);
	case SETTING_LOG_LEVEL:
		*(int *)field = log_level_parse(text);
		return *(int *)field >= 0;
	case SETTING_FABRICS:
		return rdma_fabrics_parse(text, field);
	case SETTING_LEGACY:
		return rdma_legacy_parse(text, field);
	case SETTING_PATH:
		if (strlen(text) < setting->min || strlen(text) > setting->max)
			return false;
		break;
	case SETTING_ADDRESSES:
		if (!are_addresses(text))
			return false;
		break;
	}
	snprintf(field, setting->size, "%s", text);
	return true;
}

void setting_set_origin(const struct setting *setting, struct settings *settings, const char *where)
{
	/* "FILE:LINE: name" loses its name. */
	const char *name = strrchr(where, ' ');

	snprintf(settings->origins[setting - table], SETTING_MAX_ORIGIN, "%.*s",
		 (int)(name ? name - 1 - where : (ptrdiff_t)strlen(where)), where);
}

bool setting_assign(const struct setting *setting, struct settings *settings, const char *value,
		    const char *where, const struct reporter *reporter)
{
	char remedy[SETTING_MAX_TEXT];

	setting_set_origin(setting, settings, where);
	if (store(setting, (char *)settings + setting->offset, value))
		return true;
	setting_describe(setting, remedy, sizeof(remedy));
	return report(reporter, LOG_ERR, "%s cannot be \"%s\"; write %s", where, value, remedy);
}

static void set_defaults(struct settings *settings, const struct command_line *line)
{
	const char *state_home = getenv("XDG_STATE_HOME"), *home = getenv("HOME");

	*settings = (struct settings){
		.rpc = RPC_DEFAULT_SETTINGS,
		.nfs = NFS_DEFAULT_SETTINGS,
		.port = 2049,
		.mount_port = 20048,
		.rdma_port = 20049,
		.rdma_clients = XPRT_RDMA_DEFAULT_SETTINGS,
		.log_level = LOG_INFO,
		.slow_call_ms = 1000,
		.metrics_listen = "127.0.0.1",
		.exports = DEFAULT_EXPORTS,
		.nfs_conf = "/etc/nfs.conf",
		.audit_log = "/var/log/rnfsd-audit.log",
	};
	settings->memory_budget_mib = settings->rpc.memory_budget / MiB;
	control_default_path(settings->control_socket, sizeof(settings->control_socket));

	if (geteuid() != 0 && state_home && *state_home)
		snprintf(settings->state_dir, SETTING_MAX_TEXT, "%s/rnfsd", state_home);
	else if (geteuid() != 0 && home && *home)
		snprintf(settings->state_dir, SETTING_MAX_TEXT, "%s/.local/state/rnfsd", home);
	else
		snprintf(settings->state_dir, SETTING_MAX_TEXT, "%s", settings->nfs.state_dir);

	if (line->nfs_conf)
		snprintf(settings->nfs_conf, sizeof(settings->nfs_conf), "%s", line->nfs_conf);
	if (line->directory) {
		settings->nfs_conf[0] = '\0';
		/* This machine is a client, and its own lock manager needs the registration. */
		settings->nfs.nlm = false;
	}
}

static bool apply_overrides(struct settings *settings, const struct command_line *line,
			    const struct reporter *reporter)
{
	char addresses[2 * SETTING_MAX_TEXT] = "";
	bool good = true;

	for (unsigned int i = 0; i < line->noverrides; i++) {
		const struct override *override = &line->overrides[i];
		const struct setting *setting = setting_find(override->setting);
		const char *value = override->value;
		char where[NAME_MAX];

		if (setting == setting_find("listen")) {
			size_t len = strlen(addresses);

			snprintf(addresses + len, sizeof(addresses) - len, "%s%s", len ? "," : "",
				 value);
			value = addresses;
		}
		if (setting == setting_find("testing.defer_ms"))
			settings->rpc.force_defer_times = MAX(settings->rpc.force_defer_times, 1);
		snprintf(where, sizeof(where), "--%s", override->option);
		good &= setting_assign(setting, settings, value, where, reporter);
	}
	return good;
}

bool settings_load(struct settings *settings, const struct command_line *line,
		   const struct reporter *reporter)
{
	const char *config = line->config;
	const atomic_bool *minor = settings->nfs.v4_minor;
	bool good;

	if (!config && !line->directory && !line->nfs_conf &&
	    (access(DEFAULT_CONFIG, F_OK) == 0 || errno != ENOENT))
		config = DEFAULT_CONFIG;
	set_defaults(settings, line);
	good = rnfsd_conf_read(settings, config, reporter);
	good &= apply_overrides(settings, line, reporter);

	settings->nfs.v4 &= minor[0] || minor[1] || minor[2];
	if (good && !settings->nfs.v3 && !settings->nfs.v4)
		return report(reporter, LOG_ERR,
			      "every version of NFS is turned off; set v3 or v4 in rnfsd.conf, or "
			      "vers3 or vers4 in nfs.conf");
	return good;
}
