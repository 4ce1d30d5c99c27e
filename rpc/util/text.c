/* Reading text files, whatever their line ends, and the directories that hold them. */
#include "rpc/util/text.h"

#include <ctype.h>
#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Copies @in to @out, one line end for another. */
static int copy_text(FILE *in, FILE *out)
{
	size_t total = 0;
	int c, previous = 0;

	for (; (c = getc_unlocked(in)) != EOF; previous = c) {
		if (c == '\0')
			return -EILSEQ;
		if (++total > TEXT_MAX_BYTES)
			return -EFBIG;
		if (c == '\n' && previous == '\r')
			continue;
		if (putc_unlocked(c == '\r' ? '\n' : c, out) == EOF)
			return -ENOMEM;
	}
	return ferror(in) ? -errno : 0;
}

/* Joining files leaves a mark at the start of any line. */
static void drop_marks(char *text)
{
	bool line_start = true;
	char *to = text;

	for (const char *from = text; *from;) {
		if (line_start && strncmp(from, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0) {
			from += strlen(BYTE_ORDER_MARK);
			continue;
		}
		line_start = *from == '\n';
		*to++ = *from++;
	}
	*to = '\0';
}

int text_read(const char *path, char **text)
{
	FILE *in = fopen(path, "re"), *out;
	size_t len;
	int err;

	*text = NULL;
	if (!in)
		return -errno;
	out = open_memstream(text, &len);
	err = out ? copy_text(in, out) : -ENOMEM;
	fclose(in);
	if (out && (fclose(out) || !*text) && !err)
		err = -ENOMEM;
	if (err) {
		free(*text);
		*text = NULL;
		return err;
	}
	drop_marks(*text);
	return 0;
}

const char *text_strerror(int err)
{
	if (err == -EILSEQ)
		return "it holds NUL bytes, as UTF-16 does; save it as UTF-8";
	if (err == -EFBIG)
		return "it is larger than 64 MiB";
	return strerror(-err);
}

bool text_is_ascii(const char *text)
{
	for (; *text && *text != '\n'; text++)
		if (!isascii(*text))
			return false;
	return true;
}

bool text_is_drop_in(const struct dirent *entry, const char *suffix)
{
	const char *name = entry->d_name;
	size_t len = strlen(name), suffix_len = strlen(suffix);

	return name[0] != '.' && entry->d_type != DT_DIR && len > suffix_len &&
	       strcmp(name + len - suffix_len, suffix) == 0;
}

int text_each_file(const char *dir, const char *suffix, text_visitor *visit, void *context)
{
	struct dirent **names;
	int count = scandir(dir, &names, NULL, versionsort), err = 0;

	if (count < 0)
		return errno == ENOENT ? 0 : -errno;
	for (int i = 0; i < count; i++) {
		const char *name = names[i]->d_name;
		char path[PATH_MAX + NAME_MAX + 1];

		if (!err && text_is_drop_in(names[i], suffix)) {
			snprintf(path, sizeof(path), "%s/%s", dir, name);
			err = visit(context, path);
		}
		free(names[i]);
	}
	free(names);
	return err;
}
