/* Many inputs in one text file. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/fuzz/fuzz.h"

/* Appends the input that starts at @text to @input, and returns where the next line starts. */
static const char *decode(const char *text, struct buffer *input)
{
	for (; *text && (*text != '\n' || text[1] == '\t'); text++) {
		char byte = *text;

		if (byte == '\n') {
			byte = ' ';
			text++;
		} else if (byte == '\\' && text[1] == 'x' && text[2] && text[3]) {
			byte = (char)strtoul((char[]){ text[2], text[3], 0 }, NULL, 16);
			text += 3;
		} else if (byte == '\\' && text[1]) {
			byte = *++text == 'n' ? '\n' : *text;
		}
		buffer_append(input, &byte, 1);
	}
	return text + (*text == '\n');
}

void corpus_each(const char *path, void (*visit)(struct slice input, void *arg), void *arg)
{
	struct buffer file = local_read(path), input = { 0 };

	for (const char *line = (char *)file.data, *next; *line; line = next) {
		input.len = 0;
		next = decode(line, &input);
		if (input.len && *line != '#')
			visit(slice_make(input.data, input.len), arg);
	}
	free(input.data);
	free(file.data);
}

void corpus_print(struct slice input)
{
	for (size_t i = 0; i < input.len; i++) {
		uint8_t byte = input.data[i];

		if (byte == '\n' || byte == '\\')
			printf("\\%c", byte == '\n' ? 'n' : byte);
		else if (!isprint(byte) || (byte == '#' && i == 0))
			printf("\\x%02x", byte);
		else
			putchar(byte);
	}
	putchar('\n');
}
