/* Formats a message for a reporter, and the reporter that writes to the log. */
#include "rpc/util/report.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

#include "rpc/util/log.h"

static void write_to_log(void *context, int level, const char *message)
{
	log_at(level, "%s", message);
}

static void to_nobody(void *context, int level, const char *message)
{
}

const struct reporter report_to_nobody = { .report = to_nobody };
const struct reporter report_to_log = { .report = write_to_log };

bool report(const struct reporter *to, int level, const char *format, ...)
{
	char message[2 * PATH_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	to->report(to->context, level, message);
	return false;
}
