/* What the tests of a daemon without privilege share, on top of the wire suite's harness. */
#pragma once

#include "tests/harness/harness.h"

/* Has the daemon close every file, as it does when they are idle. It keeps its hints. */
void close_cached_files(void);

/* Restarts the daemon. A test that changes its power is `fresh`, and puts it back. */
void restart_as(enum power power, bool without_handles);

/* GETATTR, repeated while the answer is DELAY. */
uint32_t patient_getattr(const struct fh *fh, struct v3_attr *attr);

void assert_leads_to(const struct fh *fh, const char *path);
void assert_stale(const struct fh *fh);
