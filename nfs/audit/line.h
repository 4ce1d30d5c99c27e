/* Building one line of the audit log: a JSON object that begins with the time and the event. */
#pragma once

#include "rpc/util/base.h"

struct audit_line {
	char *data; /* in first[] until that is outgrown */
	size_t len, size;
	bool incomplete; /* memory ran out */
	char first[1 * KiB];
};

/* Keys and events are our own words, and need no escaping. */
void audit_line_begin(struct audit_line *line, const char *event);
void audit_line_number(struct audit_line *line, const char *key, uint64_t value);

/*
 * NULL is null. A backslash, a control character and a byte that is not UTF-8 each become a
 * backslash and three octal digits, so the text is safe to print and the bytes can be recovered.
 */
void audit_line_text(struct audit_line *line, const char *key, const char *text);
void audit_line_bytes(struct audit_line *line, const char *key, struct slice bytes);

/* The line with its newline, or no bytes if memory ran out. They last until audit_line_free(). */
struct slice audit_line_end(struct audit_line *line);
void audit_line_free(struct audit_line *line);
