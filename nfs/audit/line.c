#include "nfs/audit/line.h"

#include <inttypes.h>
#include <stdio.h>

static bool grow(struct audit_line *line, size_t more)
{
	size_t size = 2 * (line->len + more);
	char *data = malloc(size);

	if (!data) {
		line->incomplete = true;
		return false;
	}
	memcpy(data, line->data, line->len);
	audit_line_free(line);
	line->data = data;
	line->size = size;
	return true;
}

static void put(struct audit_line *line, const void *bytes, size_t len)
{
	if (len <= line->size - line->len || grow(line, len)) {
		memcpy(line->data + line->len, bytes, len);
		line->len += len;
	}
}

static void put_string(struct audit_line *line, const char *string)
{
	put(line, string, strlen(string));
}

static void put_key(struct audit_line *line, const char *key)
{
	put_string(line, ",\"");
	put_string(line, key);
	put_string(line, "\":");
}

void audit_line_begin(struct audit_line *line, const char *event)
{
	struct timespec now;
	struct tm utc;

	clock_gettime(CLOCK_REALTIME, &now);
	gmtime_r(&now.tv_sec, &utc);
	line->data = line->first;
	line->size = sizeof(line->first);
	line->incomplete = false;
	line->len = strftime(line->data, line->size, "{\"time\":\"%FT%T", &utc);
	line->len += (size_t)snprintf(line->data + line->len, line->size - line->len,
				      ".%06ldZ\",\"event\":\"%s\"", now.tv_nsec / 1000, event);
}

void audit_line_number(struct audit_line *line, const char *key, uint64_t value)
{
	char digits[sizeof("18446744073709551615")];

	put_key(line, key);
	put(line, digits, (size_t)snprintf(digits, sizeof(digits), "%" PRIu64, value));
}

/* The length of the printable UTF-8 character at the start of @bytes, or 0: RFC 3629, section 4. */
static size_t printable_len(struct slice bytes)
{
	static const uint32_t least[] = { [2] = 0xa0, [3] = 0x800, [4] = 0x10000 };
	uint32_t code = bytes.data[0];
	size_t len = code >= 0xf0 ? 4 : code >= 0xe0 ? 3 : 2;

	if (code < 0x7f)
		return code >= ' ' && code != '\\';
	if (code < 0xc0 || code >= 0xf8 || len > bytes.len)
		return 0;
	code &= 0x7fU >> len;
	for (size_t i = 1; i < len; i++) {
		if ((bytes.data[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes.data[i] & 0x3fU);
	}
	return code >= least[len] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? len : 0;
}

void audit_line_bytes(struct audit_line *line, const char *key, struct slice bytes)
{
	put_key(line, key);
	put_string(line, "\"");
	while (bytes.len > 0) {
		size_t len = printable_len(bytes);
		char escape[sizeof("\\\\377")];

		if (len == 0)
			put(line, escape,
			    (size_t)snprintf(escape, sizeof(escape), "\\\\%03o", bytes.data[0]));
		else if (bytes.data[0] == '"')
			put_string(line, "\\\"");
		else
			put(line, bytes.data, len);
		len = MAX(len, 1);
		bytes = slice_make(bytes.data + len, bytes.len - len);
	}
	put_string(line, "\"");
}

void audit_line_text(struct audit_line *line, const char *key, const char *text)
{
	if (text) {
		audit_line_bytes(line, key, slice_from_string(text));
	} else {
		put_key(line, key);
		put_string(line, "null");
	}
}

struct slice audit_line_end(struct audit_line *line)
{
	put_string(line, "}\n");
	return slice_make(line->data, line->incomplete ? 0 : line->len);
}

void audit_line_free(struct audit_line *line)
{
	if (line->data != line->first)
		free(line->data);
}
