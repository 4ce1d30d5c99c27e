#include "nfs/exports/rates.h"

#include <ctype.h>
#include <inttypes.h>

#define MAX_IOPS      10000000
#define MAX_BANDWIDTH (1024 * KiB * MiB)

const char *const limit_scope_names[LIMIT_SCOPES] = { "user", "client", "export" };
const char *const limit_unit_names[LIMIT_UNITS] = { "iops", "bandwidth" };

static const char multiples[] = "KMG";

/* What a suffix multiplies by, or 0. "MB" and "Mb" could each mean several things. */
static uint64_t multiple_of(const char *suffix)
{
	const char *letter;

	if (!*suffix)
		return 1;
	letter = strchr(multiples, toupper((unsigned char)*suffix));
	if (!letter || (suffix[1] && strcmp(suffix + 1, "iB") != 0))
		return 0;
	return KiB << 10 * (letter - multiples);
}

const char *limit_parse_rate(enum limit_unit unit, const char *text, uint64_t *rate)
{
	char *suffix;
	uint64_t number = strtoull(text, &suffix, 10), multiple = multiple_of(suffix);
	bool is_number = isdigit((unsigned char)*text) && number > 0;

	*rate = number * multiple;
	if (strcmp(text, "none") == 0)
		return NULL;
	if (unit == LIMIT_IOPS)
		return is_number && multiple == 1 && number <= MAX_IOPS
			       ? NULL
			       : "write operations in a second, from 1 to 10000000, or none";
	if (is_number && multiple && number <= MAX_BANDWIDTH / multiple && *rate >= KiB)
		return NULL;
	return "write bytes in a second as a whole number with K, M or G, from 1K to 1024G, or "
	       "none";
}

const char *limits_parse_option(struct export_limits *limits, const char *name, const char *text)
{
	bool is_iops = strcmp(strchr(name, '_') + 1, limit_unit_names[LIMIT_IOPS]) == 0;
	enum limit_unit unit = is_iops ? LIMIT_IOPS : LIMIT_BANDWIDTH;
	enum limit_scope scope = 0;

	while (scope < LIMIT_SCOPES - 1 &&
	       strncmp(name, limit_scope_names[scope], strlen(limit_scope_names[scope])) != 0)
		scope++;
	return limit_parse_rate(unit, text, &limits->rates[scope][unit]);
}

struct rate_text limit_rate_text(enum limit_unit unit, uint64_t rate)
{
	struct rate_text result = { "" };
	size_t steps = 0;

	if (!rate)
		return (struct rate_text){ "none" };
	for (; unit == LIMIT_BANDWIDTH && rate % KiB == 0 && multiples[steps]; steps++)
		rate /= KiB;
	snprintf(result.text, sizeof(result.text), "%" PRIu64, rate);
	if (steps)
		result.text[strlen(result.text)] = multiples[steps - 1];
	return result;
}

void limits_print(const struct export_limits *limits, FILE *out)
{
	for (enum limit_scope scope = 0; scope < LIMIT_SCOPES; scope++) {
		for (enum limit_unit unit = 0; unit < LIMIT_UNITS; unit++) {
			if (limits->rates[scope][unit])
				fprintf(out, ",%s_%s=%s", limit_scope_names[scope],
					limit_unit_names[unit],
					limit_rate_text(unit, limits->rates[scope][unit]).text);
		}
	}
}
