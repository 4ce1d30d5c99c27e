/*
 * Snapshots on their way through a sequenced-packet socket, whose reader may not exist yet.
 *
 * The first message has a header, and a memory file with the sections. The messages after it have
 * the descriptors. Reading empties the socket, so no snapshot can be used twice.
 *
 *   header   "rnfsdsnp", format version, boot id, time, descriptors, length, checksum of the file
 *   section  name, version, whether it is optional, body
 *
 * Each function that fails reports why, and returns a negative errno.
 */
#pragma once

#include "rpc/util/report.h"
#include "rpc/util/snapshot.h"

/* An array that ends with NULL. */
typedef const struct snapshot_section *const *section_list;

/* After -EBUSY, which is not reported but explained in *@obstacle, nothing has been sent. */
int transfer_send(int socket, section_list sections, const char **obstacle,
		  const struct reporter *reporter);

struct transfer {
	struct snapshot_in in;
	struct slice file;
	int64_t saved_at;
};

/* Takes one whole snapshot, and checks it. -ENODATA, which is not reported, if there is none. */
int transfer_receive(int socket, struct transfer *transfer, const struct reporter *reporter);

int transfer_restore(struct transfer *transfer, section_list sections,
		     const struct reporter *reporter);

/* Frees a snapshot that has been restored. */
void transfer_fini(struct transfer *transfer);
