/* Rate limits as they are written, in export options and for `rnfsctl limit`. */
#pragma once

#include <stdio.h>

#include "rpc/util/base.h"

/* Whose calls count together. A call passes its limits in this order. */
enum limit_scope {
	LIMIT_USER,
	LIMIT_CLIENT,
	LIMIT_EXPORT,
	LIMIT_SCOPES,
};

enum limit_unit {
	LIMIT_IOPS,
	LIMIT_BANDWIDTH,
	LIMIT_UNITS,
};

/* Operations or bytes in a second; 0 is no limit. */
struct export_limits {
	uint64_t rates[LIMIT_SCOPES][LIMIT_UNITS];
};

extern const char *const limit_scope_names[LIMIT_SCOPES];
extern const char *const limit_unit_names[LIMIT_UNITS];

/* "none" gives 0. Returns NULL, or for bad @text what to write instead. */
const char *limit_parse_rate(enum limit_unit unit, const char *text, uint64_t *rate);

/* As limit_parse_rate(), for the option @name, which must be a limit's, such as "user_iops". */
const char *limits_parse_option(struct export_limits *limits, const char *name, const char *text);

struct rate_text {
	char text[sizeof("18446744073709551615")];
};

struct rate_text limit_rate_text(enum limit_unit unit, uint64_t rate);

/* The options that are set, each after a comma. */
void limits_print(const struct export_limits *limits, FILE *out);

static inline bool limits_equal(const struct export_limits *a, const struct export_limits *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}
