/*
 * Exports that are stalled, slow or out of space. Each episode of trouble is logged when it begins
 * and when it ends, however many calls it touches.
 */
#pragma once

#include "daemon/service/call_names.h"

enum trouble_kind {
	TROUBLE_STALLED,
	TROUBLE_FULL,
	TROUBLE_SLOW,
	TROUBLE_KINDS,
};

struct trouble {
	enum trouble_kind kind;
	uint64_t subject;
	int64_t since_ms; /* on clock_ms() */
	uint64_t calls;	  /* that have been slow, or have failed */
	struct call_info first;
};

/* "stalled", "full" or "slow" */
const char *trouble_kind_name(enum trouble_kind kind);

/* Main thread, after the loops have started. */
int trouble_start(unsigned int slow_call_ms);

/* Visits the trouble that there is now, gravest first, under no mutex. Any thread but a loop's. */
void troubles_each(void (*visit)(const struct trouble *trouble, void *arg), void *arg);

/* The sentence with which it was logged, without a newline. */
void trouble_print(const struct trouble *trouble, struct export_names *names, FILE *out);
