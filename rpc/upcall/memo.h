/* Each thread's copies of the small answers that it has lately used. For upcall.c. */
#pragma once

#include <sys/types.h>

#include "rpc/util/base.h"

struct upcall_scope {
	unsigned int cache, epoch;
};

/* As upcall_get(), or -ENOKEY if the thread has no copy. @value lasts until the next call. */
int upcall_memo_get(struct upcall_scope scope, struct slice key, struct slice *value);

/* @outcome and @value are as from resolve(). */
void upcall_memo_put(struct upcall_scope scope, struct slice key, const void *value,
		     ssize_t outcome, int64_t until);
