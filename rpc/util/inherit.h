/*
 * Descriptors that a successor must have before it can start: listening sockets, and locks that
 * keep a second server out. Each goes by a name. Any thread may call.
 */
#pragma once

#include "rpc/util/snapshot.h"

/* The predecessor's descriptor of this @name, or -1. It is given out once. */
int inherit_take(const char *name);

/* Leaves @fd, which must stay open from now on, to every successor. False if memory is out. */
bool inherit_leave(const char *name, int fd);

/* Closes the predecessor's descriptors that nobody has taken. */
void inherit_close_untaken(void);

extern const struct snapshot_section inherit_section;
