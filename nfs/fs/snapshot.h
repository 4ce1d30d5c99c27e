/* The file layer's part of a snapshot. */
#pragma once

#include "rpc/util/snapshot.h"

/*
 * The write verifier, and each node that is held or has unstable data. It refers to each struct
 * fs_export, and defines each struct fs_node, which lasts until the successor has taken over.
 */
extern const struct snapshot_section fs_section;
