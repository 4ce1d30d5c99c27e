/* The statuses of NFSv3 and NFSv4 replies: their names, and how often each error has been sent. */
#pragma once

#include "rpc/util/base.h"

/* As in the RFCs, without the prefix: "OK", "NOENT". */
const char *status_name(uint32_t status);

/* After the loops have started. */
int error_counts_start(void);

/* Visits every error, whether it has occurred or not. Any thread. */
void error_counts_each(void (*visit)(const char *status, uint64_t count, void *arg), void *arg);
