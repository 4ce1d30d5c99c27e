/*
 * The words of exports(5). Blanks separate words, except between double quotes; "\ooo" stands for
 * a byte; a backslash at the end of a line joins the next to it; and "#" starts a comment only
 * where a word could start. A comment ends the logical line, whatever its last character.
 */
#include "nfs/exports/lexer.h"

#define BLANKS " \t\f\v"

enum {
	ESCAPE_LEN = 4
};

void lexer_init(struct lexer *lexer, const char *text)
{
	*lexer = (struct lexer){ .pos = text, .line = 1 };
}

static void set_fault(struct lexer *lexer, const char *fault)
{
	if (!lexer->fault) {
		lexer->fault = fault;
		lexer->fault_line = lexer->line;
	}
}

static bool is_line_end(char c)
{
	return c == '\n' || c == '\0';
}

static bool is_blank(char c)
{
	return c && strchr(BLANKS, c);
}

/* A backslash with nothing but blanks after it. */
static bool at_continuation(const char *pos)
{
	return pos[0] == '\\' && is_line_end(pos[1 + strspn(pos + 1, BLANKS)]);
}

static void skip_separators(struct lexer *lexer)
{
	for (;;) {
		lexer->pos += strspn(lexer->pos, BLANKS);
		if (*lexer->pos == '#')
			lexer->pos = strchrnul(lexer->pos, '\n');
		if (!at_continuation(lexer->pos))
			return;
		/* The stock tool would not join these lines, so neither reading is safe. */
		if (!is_line_end(lexer->pos[1]))
			set_fault(lexer, "blanks follow the backslash; make it the last character "
					 "of the line");
		lexer->pos = strchrnul(lexer->pos, '\n');
		if (*lexer->pos) {
			lexer->pos++;
			lexer->line++;
		}
	}
}

static char take_byte(struct lexer *lexer, bool quoted)
{
	const char *pos = lexer->pos++;
	unsigned int value = 0;

	if (pos[0] != '\\')
		return pos[0];
	if (!quoted && is_blank(pos[1]))
		set_fault(lexer, "a backslash does not protect a blank; write \\040 or use "
				 "double quotes");
	for (int i = 1; i < ESCAPE_LEN; i++) {
		if (pos[i] < '0' || pos[i] > '7')
			return '\\';
		value = value * 8 + (pos[i] - '0');
	}
	if (value == 0 || value > UCHAR_MAX)
		set_fault(lexer, "an octal escape is out of range; use \\001 to \\377");
	lexer->pos = pos + ESCAPE_LEN;
	return (char)value;
}

bool lexer_next_word(struct lexer *lexer)
{
	bool quoted = false;
	size_t len = 0;

	skip_separators(lexer);
	if (is_line_end(*lexer->pos))
		return false;

	lexer->word_line = lexer->line;
	while (!is_line_end(*lexer->pos)) {
		char byte;

		if (!quoted && (is_blank(*lexer->pos) || at_continuation(lexer->pos)))
			break;
		if (*lexer->pos == '"') {
			quoted = !quoted;
			lexer->pos++;
			continue;
		}
		byte = take_byte(lexer, quoted);
		if (len < sizeof(lexer->word) - 1)
			lexer->word[len++] = byte;
		else
			set_fault(lexer, "a word is longer than 4095 bytes; shorten it");
	}
	lexer->word[len] = '\0';
	if (quoted)
		set_fault(lexer, "a double quote is not closed; close it on the same line");
	return true;
}

bool lexer_next_line(struct lexer *lexer)
{
	while (lexer_next_word(lexer))
		continue;
	lexer->fault = NULL;
	if (!*lexer->pos)
		return false;
	lexer->pos++;
	lexer->line++;
	return true;
}
