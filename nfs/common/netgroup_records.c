#include "nfs/common/netgroup_records.h"

#include <inttypes.h>
#include <stdio.h>

#include "nfs/base/statedir.h"
#include "nfs/fs/handle/handle.h"

/* A group's name may be too long for a file's, so that has a hash of it. */
struct record_name {
	char text[sizeof("netgroup.0123456789abcdef")];
};

static struct record_name record_name(struct slice group)
{
	struct record_name name;

	snprintf(name.text, sizeof(name.text), "netgroup.%016" PRIx64,
		 fs_stable_hash(slice_from_string("netgroup"), group));
	return name;
}

static bool has_record(struct slice group)
{
	uint8_t body[STATEDIR_MAX_BODY];

	return statedir_read(record_name(group).text, body) >= 0;
}

static void add_record(struct slice group)
{
	statedir_write(record_name(group).text, group);
}

const struct netgroup_records nfs_netgroup_records = { has_record, add_record };
