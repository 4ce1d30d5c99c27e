/* Who says they have what mounted, for showmount. It grants nothing, and is lost at a restart. */
#pragma once

#include "rpc/util/snapshot.h"

void mount_list_add(const char *host, const char *path);

/* A NULL @path stands for all of the host's. */
void mount_list_remove(const char *host, const char *path);

/* As a mountlist: RFC 1813, 5.2.2. */
void mount_list_encode(struct xdr_out *out);

extern const struct snapshot_section mount_list_section;
