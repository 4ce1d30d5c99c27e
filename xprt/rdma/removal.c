/*
 * Letting go of adapters that are being removed, on the CM thread. See device.h.
 *
 * With some drivers, Soft-RoCE among them, a removal waits until every process has closed the
 * device. librdmacm keeps a device open after its last connection, when no event can tell us of
 * the removal, so we look.
 */
#include <dirent.h>
#include <fcntl.h>
#include <rdma/rdma_cma.h>
#include <stdlib.h>
#include <unistd.h>

#include "xprt/rdma/device.h"
#include "xprt/rdma/rdma.h"

static struct ibv_device **before; /* those present at the last look */
static bool departures;		   /* librdmacm may have a departed one open */

/*
 * After a reset or a removal of hardware, every verb that destroys something fails, and libibverbs
 * frees its own part only if this is set. ibv_open_device(3) then forbids destroying an object
 * while its events are being read; the CM thread reads those of queue pairs itself, and frees a
 * completion queue only after its loop has stopped polling it.
 */
void xprt_rdma_init(void)
{
	setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", true);
}

static bool is_verbs_descriptor(DIR *dir, const char *name)
{
	static const char *const prefixes[] = { "/dev/infiniband/uverbs",
						"anon_inode:[infinibandevent]" };
	char target[64] = "";

	if (readlinkat(dirfd(dir), name, target, sizeof(target) - 1) < 0)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
		if (strncmp(target, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	}
	return false;
}

/*
 * librdmacm closes departed devices when it is asked for the list, except if that list is empty.
 * Any verbs descriptor that is open then is one of those. Each gets /dev/null in its place, so that
 * its number stays taken until the library does close it.
 */
static bool close_last_devices(void)
{
	int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
	DIR *dir = null < 0 ? NULL : opendir("/proc/self/fd");

	for (struct dirent *entry; dir && (entry = readdir(dir));) {
		if (is_verbs_descriptor(dir, entry->d_name))
			dup3(null, (int)strtol(entry->d_name, NULL, 10), O_CLOEXEC);
	}
	if (null >= 0)
		close(null);
	return dir && closedir(dir) == 0;
}

static bool close_departed(struct ibv_device *const *present)
{
	struct ibv_context **open;

	if (!present[0])
		return close_last_devices();
	open = rdma_get_devices(NULL);
	if (open)
		rdma_free_devices(open);
	return true;
}

void rdma_device_opened(const struct ibv_context *verbs)
{
	/* It could come and go between two looks. */
	if (verbs && !(before && rdma_device_listed(before, verbs->device)))
		departures = true;
}

void rdma_device_rescan(void)
{
	struct ibv_device **present = ibv_get_device_list(NULL);

	if (!present)
		return;
	for (size_t i = 0; before && before[i]; i++)
		departures |= !rdma_device_listed(present, before[i]);
	if (before)
		ibv_free_device_list(before);
	before = present;

	if (rdma_device_abandon_missing(present))
		departures = true;
	else if (departures)
		departures = !close_departed(present);
}
