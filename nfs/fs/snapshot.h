/* The file layer's part of a snapshot. */
#pragma once

#include "rpc/util/snapshot.h"

/*
 * The write verifier, and each node that is held or has unstable data. It refers to each struct
 * fs_export, and defines each struct fs_node, which lasts until the successor has taken over.
 */
extern const struct snapshot_section fs_section;

/* Where files were last seen: all of it, and what has been learnt since that was saved. */
extern const struct snapshot_section hints_bulk_section, hints_latest_section;
