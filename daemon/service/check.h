/* `rnfsd --check`. Its standard output is an exports file, with the settings as comments. */
#pragma once

#include "rpc/util/base.h"

/* False if a line is refused, an entry is a duplicate or a directory is missing. */
bool service_check(void);

/* The kernel server's exports, which `exportfs -s` prints. */
#define KERNEL_TABLE "/var/lib/nfs/etab"

bool kernel_server_runs(void);
