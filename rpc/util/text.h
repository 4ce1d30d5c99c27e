/* Reading files that people edit: exports and settings. */
#pragma once

#include <dirent.h>

#include "rpc/util/base.h"

#define TEXT_MAX_BYTES (64 * MiB)

/*
 * Reads all of @path into malloc()ed, NUL-terminated *@text, with LF for every kind of line end
 * and without byte-order marks. Returns 0 or a negative errno for text_strerror().
 */
int text_read(const char *path, char **text);

const char *text_strerror(int err);

/* What a word processor or a web page leaves in text, and no editor shows. */
#define TEXT_NOT_ASCII \
	"a character that is not ASCII, perhaps a pasted dash, quote or space; type it again"

/* Up to the end of the line. */
bool text_is_ascii(const char *text);

/* Called with each file's path; a result other than 0 ends the walk and is returned. */
typedef int text_visitor(void *context, const char *path);

/* Whether @entry of a drop-in directory is read: it is a file that ends in @suffix, and is not
 * hidden. */
bool text_is_drop_in(const struct dirent *entry, const char *suffix);

/* Visits those files in version order (9 before 10). A missing directory is empty. */
int text_each_file(const char *dir, const char *suffix, text_visitor *visit, void *context);
