/* Messages about files and commands, for whoever asked: the log, or the caller of rnfsctl. */
#pragma once

#include <syslog.h>

#include "nfs/exports/exports.h"

extern const struct exports_reporter report_to_log;

/* Returns false, for the caller to pass on. */
bool report(const struct exports_reporter *to, int level, const char *format, ...) PRINTF_LIKE(3);
