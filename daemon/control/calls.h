/* What the commands that show calls have in common. */
#pragma once

#include "daemon/control/control.h"
#include "daemon/service/call_names.h"

/* These give null for what is not known. */
json_t *json_text_or_null(const char *text);
json_t *json_user(int64_t user);

/* { export, file, inode } */
json_t *describe_place(const struct call_place *place);

/* Adds "trouble" to the result, and a line for each to the text. */
void describe_trouble(struct command *command);
