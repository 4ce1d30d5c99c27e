/* Splits an exports file into logical lines of words. */
#pragma once

#include <limits.h>

#include "rpc/util/base.h"

struct lexer {
	const char *pos;   /* in text that ends with a NUL and has only LF for line ends */
	unsigned int line; /* of @pos */

	/* Set by lexer_next_word(). */
	char word[PATH_MAX]; /* without quotes, its escapes decoded */
	unsigned int word_line;
	const char *fault; /* "fault; remedy" if the logical line is malformed so far, or NULL */
	unsigned int fault_line;
};

void lexer_init(struct lexer *lexer, const char *text);

/* Reads a word of the current logical line. False at its end. */
bool lexer_next_word(struct lexer *lexer);

/* Skips what is left of the current logical line. False if no other follows. */
bool lexer_next_line(struct lexer *lexer);
