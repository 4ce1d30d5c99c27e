/* Messages about files and commands, for whoever asked: the log, or the caller of rnfsctl. */
#pragma once

#include <syslog.h>

#include "rpc/util/base.h"

/* Receives each message, such as "FILE:LINE: fault; remedy", with its syslog level. */
struct reporter {
	void (*report)(void *context, int level, const char *message);
	void *context;
};

extern const struct reporter report_to_log, report_to_nobody;

/* Returns false, for the caller to pass on. */
bool report(const struct reporter *to, int level, const char *format, ...) PRINTF_LIKE(3);
