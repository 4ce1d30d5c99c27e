/*
 * The sources in nsswitch.conf, one at a time. The C library reports only what the last source
 * said, so an outage of an earlier one shows only by asking it directly. These calls block.
 */
#pragma once

#include <nss.h>

#include "rpc/util/base.h"

/* Returns whether @source, which may be the last for its database, counts as down. */
typedef bool nss_source_test(const char *source, bool is_last, const void *arg);

/* Whether @is_down holds of any source of @database, such as "hosts". It is logged if so. */
bool nss_any_source_is_down(const char *database, nss_source_test *is_down, const void *arg);

/* A function of @source's module, such as "getpwnam_r", or NULL. */
void *nss_source_function(const char *source, const char *function);
