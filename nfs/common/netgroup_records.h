/* The netgroups that this server has ever found, each as a file in the state directory. */
#pragma once

#include "nfs/exports/netgroup.h"

extern const struct netgroup_records nfs_netgroup_records;
