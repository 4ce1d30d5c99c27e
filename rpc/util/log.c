/* Writes log lines to standard error, with control characters escaped. */
#include "rpc/util/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
	LINE_MAX_BYTES = 2048,
	LIMIT_LINES = 20,
	LIMIT_WINDOW_MS = 10000,
};

static atomic_int threshold = LOG_INFO;

void log_set_level(int level)
{
	threshold = level;
}

int log_level(void)
{
	return threshold;
}

/* The journal takes a line's level from a "<N>" prefix; a terminal gets a word. */
static int put_prefix(FILE *out, int level)
{
	if (getenv("JOURNAL_STREAM"))
		return fprintf(out, "<%d>", level);
	return fprintf(out, "%s: %s", program_invocation_short_name,
		       level <= LOG_ERR	      ? "error: "
		       : level == LOG_WARNING ? "warning: "
					      : "");
}

void log_at(int level, const char *format, ...)
{
	char text[LINE_MAX_BYTES], line[4 * LINE_MAX_BYTES + 128];
	int saved_errno = errno;
	va_list args;
	FILE *out;

	if (level > threshold)
		return;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);

	/* The line is assembled first so that one write keeps it whole. */
	out = fmemopen(line, sizeof(line), "w");
	if (out) {
		put_prefix(out, level);
		for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
			if (*c < ' ' || *c == 0x7f)
				fprintf(out, "\\%03o", *c);
			else
				fputc(*c, out);
		}
		fputc('\n', out);
		fclose(out);
		fputs(line, stderr);
	}
	errno = saved_errno;
}

bool log_limit_allows(struct log_limit *limit)
{
	int64_t now = clock_ms(), start = limit->window_start;

	if (now - start >= LIMIT_WINDOW_MS &&
	    atomic_compare_exchange_strong(&limit->window_start, &start, now)) {
		unsigned int lines = atomic_exchange(&limit->lines, 0);

		if (lines > LIMIT_LINES)
			log_info("%u lines like the next were left out", lines - LIMIT_LINES);
	}
	return limit->lines++ < LIMIT_LINES;
}
