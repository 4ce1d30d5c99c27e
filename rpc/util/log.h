/* Log lines, on stderr. Any thread may log. */
#pragma once

#include <syslog.h>

#include "rpc/util/base.h"

/* @level is a syslog level. The default is LOG_INFO. */
void log_set_level(int level);
int log_level(void);

/*
 * Writes one line. Control characters in it are escaped, so text from a client
 * can be passed as it is. "%m" works, and errno is preserved.
 */
void log_at(int level, const char *format, ...) PRINTF_LIKE(2);

#define log_error(...) log_at(LOG_ERR, __VA_ARGS__)
#define log_warn(...)  log_at(LOG_WARNING, __VA_ARGS__)
#define log_info(...)  log_at(LOG_INFO, __VA_ARGS__)
#define log_debug(...) log_at(LOG_DEBUG, __VA_ARGS__)

struct log_limit {
	_Atomic int64_t window_start;
	atomic_uint lines;
};

bool log_limit_allows(struct log_limit *limit);

/* For lines that a peer can provoke: each call site writes at most 20 in 10 seconds. */
#define log_limited(level, ...)                     \
	do {                                        \
		static struct log_limit limit_;     \
		if (log_limit_allows(&limit_))      \
			log_at(level, __VA_ARGS__); \
	} while (0)
