/* `rnfsctl limit`: sets, lifts and lists the temporary rate limits. */
#include <ctype.h>
#include <pwd.h>

#include "daemon/control/control.h"
#include "daemon/service/service.h"
#include "nfs/common/export_set.h"
#include "nfs/common/temporary_limits.h"
#include "rpc/util/log.h"

#define COLUMNS "%-6s %9s %10s %9s  "

enum {
	HOUR_S = 3600,
	DAY_S = 24 * HOUR_S,
	MAX_DAYS = 365,
	PASSWD_BYTES = 16384,
};

struct order {
	const struct reporter *errors;
	struct temporary_limit limit;
	char name[2 * PATH_MAX];
	int64_t seconds;
};

static bool name_client(struct order *order, const char *text)
{
	union net_addr addr;

	if (!addr_parse(text, &addr))
		return report(order->errors, LOG_ERR,
			      "\"%s\" is not an address; give the client's, as in 192.0.2.1", text);
	order->limit.party = limit_party_of_host(&addr);
	snprintf(order->name, sizeof(order->name), "%s", addr_host(&addr).text);
	return true;
}

static bool name_user(struct order *order, const char *text)
{
	struct passwd entry, *found;
	char buffer[PASSWD_BYTES], *end;
	uint64_t uid = strtoull(text, &end, 10);

	if (!isdigit((unsigned char)*text) || *end || uid > UINT32_MAX) {
		if (getpwnam_r(text, &entry, buffer, sizeof(buffer), &found) || !found)
			return report(order->errors, LOG_ERR,
				      "no user is called \"%s\" here; give a uid", text);
		uid = entry.pw_uid;
	}
	order->limit.party = limit_party_of_number(LIMIT_USER, uid);
	snprintf(order->name, sizeof(order->name), "%u", (uid_t)uid);
	return true;
}

/* The limit of a path that is no longer exported can still be lifted. */
static bool name_export(struct order *order, const char *text, bool must_exist)
{
	struct exports_table *table;
	bool exists;

	if (text[0] != '/' || strlen(text) >= PATH_MAX)
		return report(order->errors, LOG_ERR, "give the absolute path of an export");
	table = service_exports();
	exports_locate(table, text, order->name);
	exists = exports_find(table, order->name);
	exports_free(table);
	order->limit.party = limit_party_of_number(
		LIMIT_EXPORT, nfs_export_id(&(struct export_config){ .path = order->name }));
	return exists || !must_exist ||
	       report(order->errors, LOG_ERR, "%s is not an export; see `rnfsctl exportfs`", text);
}

static bool has_rates(const struct temporary_limit *limit)
{
	return limit->rates[LIMIT_IOPS] || limit->rates[LIMIT_BANDWIDTH];
}

static bool take_party(struct order *order, const char *scope, const char *text)
{
	if (strcmp(scope, limit_scope_names[LIMIT_CLIENT]) == 0)
		return name_client(order, text);
	if (strcmp(scope, limit_scope_names[LIMIT_USER]) == 0)
		return name_user(order, text);
	if (strcmp(scope, limit_scope_names[LIMIT_EXPORT]) == 0)
		return name_export(order, text, has_rates(&order->limit));
	return report(order->errors, LOG_ERR, "cannot limit \"%s\"; say client, user or export",
		      scope);
}

static bool take_duration(struct order *order, const char *text)
{
	static const char units[] = "smhd";
	static const int64_t seconds[] = { 1, 60, HOUR_S, DAY_S };
	char *end;
	int64_t count = strtoll(text, &end, 10);
	const char *unit = strlen(end) == 1 ? strchr(units, *end) : NULL;

	if (!unit || count < 1 || count > (int64_t)MAX_DAYS * DAY_S / seconds[unit - units])
		return report(order->errors, LOG_ERR,
			      "bad time \"%s\"; write a whole number with s, m, h or d, up to %dd",
			      text, MAX_DAYS);
	order->seconds = count * seconds[unit - units];
	return true;
}

static bool take_term(struct order *order, char *word)
{
	const char *name = strsep(&word, "="), *remedy;

	if (word && strcmp(name, "for") == 0)
		return take_duration(order, word);
	for (enum limit_unit unit = 0; word && unit < LIMIT_UNITS; unit++) {
		if (strcmp(name, limit_unit_names[unit]) != 0)
			continue;
		remedy = limit_parse_rate(unit, word, &order->limit.rates[unit]);
		return !remedy ||
		       report(order->errors, LOG_ERR, "bad %s \"%s\"; %s", name, word, remedy);
	}
	return report(order->errors, LOG_ERR,
		      "unknown word \"%s\"; write iops=N, bandwidth=N and for=TIME, or else off",
		      name);
}

static bool take_terms(struct order *order, int count, char **words)
{
	if (count == 1 && strcmp(words[0], "off") == 0)
		return true;
	for (int i = 0; i < count; i++) {
		if (!take_term(order, words[i]))
			return false;
	}
	return has_rates(&order->limit) ||
	       report(order->errors, LOG_ERR,
		      "give a rate, as in `rnfsctl limit client 192.0.2.1 iops=200 bandwidth=10M "
		      "for=30m`, or off");
}

static bool carry_out(struct order *order)
{
	const struct temporary_limit *limit = &order->limit;
	const char *scope = limit_scope_names[limit->party.scope];
	int err;

	order->limit.name = order->name;
	order->limit.ends_ms = clock_ms() + order->seconds * 1000;
	service_begin_change();
	err = temporary_limit_set(limit);
	service_end_change();
	if (err == -ENOENT)
		return report(order->errors, LOG_ERR, "%s %s has no temporary limit", scope,
			      order->name);
	if (err == -ENOSPC)
		return report(order->errors, LOG_ERR,
			      "%d limits are set already; use export options for so many",
			      MAX_TEMPORARY_LIMITS);
	if (err)
		return report(order->errors, LOG_ERR, "out of memory");
	if (has_rates(limit))
		log_info("limited %s %s for %jd s: iops=%s bandwidth=%s", scope, order->name,
			 (intmax_t)order->seconds,
			 limit_rate_text(LIMIT_IOPS, limit->rates[LIMIT_IOPS]).text,
			 limit_rate_text(LIMIT_BANDWIDTH, limit->rates[LIMIT_BANDWIDTH]).text);
	else
		log_info("lifted the limit on %s %s", scope, order->name);
	return true;
}

static json_t *json_rate(uint64_t rate)
{
	return rate ? json_integer((json_int_t)rate) : json_null();
}

static void show(const struct temporary_limit *limit, void *arg)
{
	json_int_t left = howmany(MAX(limit->ends_ms - clock_ms(), 0), 1000);
	const char *scope = limit_scope_names[limit->party.scope];
	struct command *command = arg;
	char left_text[32];

	snprintf(left_text, sizeof(left_text), "%lld s", left);
	fprintf(command->text, COLUMNS, scope,
		limit_rate_text(LIMIT_IOPS, limit->rates[LIMIT_IOPS]).text,
		limit_rate_text(LIMIT_BANDWIDTH, limit->rates[LIMIT_BANDWIDTH]).text, left_text);
	exports_print_word(limit->name, command->text);
	fputc('\n', command->text);
	json_array_append_new(
		json_object_get(command->result, "limits"),
		json_pack("{ss so so so sI}", "on", scope, "name", json_text(limit->name), "iops",
			  json_rate(limit->rates[LIMIT_IOPS]), "bandwidth",
			  json_rate(limit->rates[LIMIT_BANDWIDTH]), "seconds_left", left));
}

bool command_limit(struct command *command)
{
	struct order order = { .errors = &command->to_caller, .seconds = HOUR_S };
	char **argv = command->argv;

	if (command->argc > 1 &&
	    !(take_terms(&order, command->argc - 3, argv + MIN(command->argc, 3)) &&
	      take_party(&order, argv[1], argv[2]) && carry_out(&order)))
		return false;
	json_object_set_new(command->result, "limits", json_array());
	fprintf(command->text, COLUMNS "NAME\n", "ON", "IOPS", "BANDWIDTH", "ENDS IN");
	temporary_limits_each(show, command);
	return true;
}
