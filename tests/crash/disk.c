#include "tests/crash/disk.h"

#include <fcntl.h>
#include <linux/loop.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <unistd.h>

#include "tests/client/local.h"

enum {
	PAGE = 4 * KiB,
	EXT4_SIZE = 32 * MiB,
	XFS_SIZE = 300 * MiB, /* the least that mkfs.xfs accepts */
};

static int image_new(off_t size)
{
	int image = must(memfd_create("disk", MFD_CLOEXEC | MFD_ALLOW_SEALING));

	must(ftruncate(image, size));
	return image;
}

static struct text path_of(int fd)
{
	return text("/proc/%d/fd/%d", getpid(), fd);
}

static struct text attach(struct disk *disk)
{
	struct loop_config config = { .fd = disk->image, .info.lo_flags = LO_FLAGS_AUTOCLEAR };
	int control;

	if (!local_exists("/dev/loop-control"))
		local_run((const char *[]){ "modprobe", "loop", NULL });
	control = must(open("/dev/loop-control", O_RDWR | O_CLOEXEC));
	for (;;) {
		struct text path = text("/dev/loop%ld", must(ioctl(control, LOOP_CTL_GET_FREE)));

		disk->device = must(open(path.s, O_RDWR | O_CLOEXEC));
		if (ioctl(disk->device, LOOP_CONFIGURE, &config) == 0) {
			close(control);
			return path;
		}
		/* Another test was quicker. */
		expect(errno == EBUSY, "cannot set %s up: %s", path.s, strerror(errno));
		close(disk->device);
	}
}

static void plug_in(struct disk *disk)
{
	must(mount(attach(disk).s, disk->dir.s, disk->type, 0, disk->options));
}

void disk_make(struct disk *disk, const char *type, const char *options, const char *dir)
{
	bool is_ext4 = strcmp(type, "ext4") == 0;
	struct text image;

	*disk = (struct disk){ .type = type, .options = options, .dir = text("%s", dir) };
	disk->image = image_new(is_ext4 ? EXT4_SIZE : XFS_SIZE);
	image = path_of(disk->image);
	if (is_ext4)
		local_run((const char *[]){ "mkfs.ext4", "-q", "-b4096", "-m0", "-N128",
					    "-Epacked_meta_blocks,assume_storage_prezeroed=1",
					    image.s, NULL });
	else
		local_run((const char *[]){ "mkfs.xfs", "-q", image.s, NULL });
	if (!local_exists(dir))
		local_mkdir(dir, 0755);
	plug_in(disk);
}

void disk_free(struct disk *disk)
{
	must(umount2(disk->dir.s, MNT_DETACH));
	close(disk->device);
	close(disk->image);
}

void disk_cut_power(const struct disk *disk)
{
	must(fcntl(disk->image, F_ADD_SEALS, F_SEAL_WRITE));
}

/* A seal is for good, so the image is copied, but for its holes and zeros. */
static int copy_image(int image)
{
	static const uint8_t zeros[PAGE];
	int copy = image_new(must(lseek(image, 0, SEEK_END)));
	uint8_t page[PAGE];

	for (off_t at = 0; (at = lseek(image, at, SEEK_DATA)) >= 0; at += PAGE) {
		must(pread(image, page, PAGE, at));
		if (memcmp(page, zeros, PAGE) != 0)
			must(pwrite(copy, page, PAGE, at));
	}
	return copy;
}

void disk_restore_power(struct disk *disk)
{
	int copy = copy_image(disk->image);

	must(umount(disk->dir.s));
	close(disk->device);
	close(disk->image);
	disk->image = copy;
	plug_in(disk);
}

/* The device shrinks, and the block layer fails whatever lies past its end. */
void disk_set_bad(const struct disk *disk, bool bad)
{
	struct loop_info64 info = { .lo_flags = LO_FLAGS_AUTOCLEAR,
				    .lo_sizelimit = bad ? DISK_BAD_FROM : 0 };

	must(ioctl(disk->device, LOOP_SET_STATUS64, &info));
}
