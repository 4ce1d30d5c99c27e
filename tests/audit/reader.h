/* Reading the audit log of the wire harness's daemon. */
#pragma once

#include <jansson.h>

#include "tests/harness/harness.h"

#define AUDIT_DIR      "/run/audit"
#define AUDIT_LOG      AUDIT_DIR "/log"
#define AUDIT_SETTINGS "audit_log = \"" AUDIT_LOG "\";"

/* Exports the working directory with these further options, and starts an empty log. */
void audit_begin(const char *options);

/* Every line so far, but those of the server's own start. They last until the next call. */
json_t *audit_lines(void);

/* The bytes that a member stands for; "" if it is absent or null. */
struct text audit_text(const json_t *line, const char *key);

/* Fails unless @line has the members of @wanted, in which ' stands for " and $ for the export. */
void assert_line(const json_t *line, const char *wanted);
