#include "daemon/upgrade/transfer.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <systemd/sd-id128.h>
#include <unistd.h>
#include <xxhash.h>

#define MAGIC	 "rnfsdsnp"
#define MAX_FILE (4095 * MiB) /* The file is sparse, and costs only what is written to it. */

enum {
	FORMAT_VERSION = 1,
	MAGIC_SIZE = sizeof(MAGIC) - 1,
	HEADER_SIZE = MAGIC_SIZE + sizeof(sd_id128_t) + 8 * XDR_UNIT,
	FDS_IN_A_MESSAGE = 253, /* the kernel's SCM_MAX_FD */
	MAX_FDS = 1 << 28,
	MAX_NAME = 64,
};

struct rights {
	_Alignas(struct cmsghdr) uint8_t bytes[CMSG_SPACE(FDS_IN_A_MESSAGE * sizeof(int))];
};

static int send_with_fds(int socket, struct slice bytes, const int *fds, size_t count)
{
	struct rights rights = { 0 };
	struct msghdr message = {
		.msg_iov = &(struct iovec){ (void *)bytes.data, bytes.len },
		.msg_iovlen = 1,
		.msg_control = &rights,
		.msg_controllen = CMSG_SPACE(count * sizeof(int)),
	};
	struct cmsghdr *header = (struct cmsghdr *)(void *)rights.bytes;

	*header = (struct cmsghdr){ CMSG_LEN(count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS };
	memcpy(CMSG_DATA(header), fds, count * sizeof(int));
	return sendmsg(socket, &message, MSG_NOSIGNAL) < 0 ? -errno : 0;
}

/* Receives a message of exactly @len bytes and @count descriptors. */
static int receive_with_fds(int socket, void *bytes, size_t len, int *fds, size_t count)
{
	struct rights rights;
	struct msghdr message = {
		.msg_iov = &(struct iovec){ bytes, len },
		.msg_iovlen = 1,
		.msg_control = &rights,
		.msg_controllen = sizeof(rights),
	};
	ssize_t got = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
	const struct cmsghdr *header = got > 0 ? CMSG_FIRSTHDR(&message) : NULL;

	if (got <= 0)
		return got == 0 ? -ENODATA : -errno;
	if (message.msg_flags & MSG_CTRUNC)
		return -EMFILE;
	if ((size_t)got != len || message.msg_flags & MSG_TRUNC || !header ||
	    header->cmsg_type != SCM_RIGHTS || header->cmsg_len != CMSG_LEN(count * sizeof(int)))
		return -EBADMSG;
	memcpy(fds, CMSG_DATA(header), count * sizeof(int));
	return 0;
}

static sd_id128_t boot_id(void)
{
	sd_id128_t id;

	return sd_id128_get_boot(&id) < 0 ? SD_ID128_NULL : id;
}

static int save_section(struct snapshot_out *out, const struct snapshot_section *section)
{
	size_t start = out->xdr.len, length_at;
	int err;

	xdr_put_string(&out->xdr, section->name);
	xdr_put_u32(&out->xdr, section->version);
	xdr_put_bool(&out->xdr, section->optional);
	length_at = xdr_put_placeholder(&out->xdr);
	err = section->save(out);
	if (err || out->xdr.overflow)
		return err ?: -ENOMEM;
	if (out->xdr.len == length_at + XDR_UNIT)
		xdr_truncate(&out->xdr, start);
	else
		xdr_patch_u32(&out->xdr, length_at,
			      (uint32_t)(out->xdr.len - length_at - XDR_UNIT));
	return 0;
}

static int send_saved(int socket, int file, const struct snapshot_out *out, int64_t saved_at)
{
	uint8_t bytes[HEADER_SIZE];
	struct xdr_out header = xdr_out_make(bytes, sizeof(bytes));
	sd_id128_t boot = boot_id();
	int err;

	xdr_put_fixed(&header, MAGIC, MAGIC_SIZE);
	xdr_put_u32(&header, FORMAT_VERSION);
	xdr_put_fixed(&header, &boot, sizeof(boot));
	xdr_put_u64(&header, (uint64_t)saved_at);
	xdr_put_u32(&header, (uint32_t)out->fd_count);
	xdr_put_u64(&header, out->xdr.len);
	xdr_put_u64(&header, XXH3_64bits(out->xdr.base, out->xdr.len));
	err = send_with_fds(socket, xdr_written(&header), &file, 1);
	for (size_t at = 0; !err && at < out->fd_count; at += FDS_IN_A_MESSAGE)
		err = send_with_fds(socket, slice_from_string("+"), out->fds + at,
				    MIN(out->fd_count - at, FDS_IN_A_MESSAGE));
	return err;
}

static int save_and_send(int socket, int file, struct snapshot_out *out, section_list sections,
			 const struct reporter *reporter)
{
	int64_t saved_at = clock_ms();
	int err;

	for (; *sections; sections++) {
		err = save_section(out, *sections);
		if (err && err != -EBUSY)
			report(reporter, LOG_ERR, "cannot save the section \"%s\": %s",
			       (*sections)->name, out->obstacle ?: strerror(-err));
		if (err)
			return err;
	}
	err = send_saved(socket, file, out, saved_at);
	if (err && err != -EPIPE && err != -ECONNRESET)
		report(reporter, LOG_ERR, "cannot pass on the snapshot: %s", strerror(-err));
	return err;
}

int transfer_send(int socket, section_list sections, const char **obstacle,
		  const struct reporter *reporter)
{
	int file = memfd_create("snapshot", MFD_CLOEXEC), err;
	void *base = file < 0 || ftruncate(file, MAX_FILE)
			     ? MAP_FAILED
			     : mmap(NULL, MAX_FILE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	struct snapshot_out out = { .xdr = xdr_out_make(base, MAX_FILE) };

	if (base == MAP_FAILED) {
		err = -errno;
		report(reporter, LOG_ERR, "cannot make room for a snapshot: %s", strerror(-err));
	} else {
		err = save_and_send(socket, file, &out, sections, reporter);
		munmap(base, MAX_FILE);
	}
	*obstacle = out.obstacle ?: "the server is busy";
	snapshot_out_fini(&out);
	if (file >= 0)
		close(file);
	return err;
}

static int map_file(int file, uint64_t len, uint64_t checksum, struct transfer *transfer)
{
	const void *base = "";
	struct stat st;

	if (fstat(file, &st) || len > (uint64_t)st.st_size)
		return -EBADMSG;
	if (len > 0)
		base = mmap(NULL, len, PROT_READ, MAP_SHARED | MAP_POPULATE, file, 0);
	if (base == MAP_FAILED)
		return -errno;
	transfer->file = slice_make(base, len);
	return XXH3_64bits(base, len) == checksum ? 0 : -EBADMSG;
}

static int read_header(struct xdr_in *header, int file, struct transfer *transfer)
{
	sd_id128_t boot;
	uint64_t len;

	if (!slice_equal(xdr_get_fixed(header, MAGIC_SIZE), slice_from_string(MAGIC)))
		return -EBADMSG;
	if (xdr_get_u32(header) != FORMAT_VERSION)
		return -EPROTONOSUPPORT;
	xdr_get_copy(header, &boot, sizeof(boot));
	if (!sd_id128_equal(boot, boot_id()))
		return -ESTALE;
	transfer->saved_at = (int64_t)xdr_get_u64(header);
	transfer->in.fd_count = xdr_get_bounded(header, MAX_FDS);
	len = xdr_get_u64(header);
	return header->bad ? -EBADMSG : map_file(file, len, xdr_get_u64(header), transfer);
}

static int receive_fds(int socket, struct snapshot_in *in)
{
	int err = 0;
	char mark;

	in->fds = calloc(in->fd_count + 1, sizeof(*in->fds));
	if (!in->fds)
		return -ENOMEM;
	for (size_t at = 0; !err && at < in->fd_count; at += FDS_IN_A_MESSAGE)
		err = receive_with_fds(socket, &mark, sizeof(mark), in->fds + at,
				       MIN(in->fd_count - at, FDS_IN_A_MESSAGE));
	return err == -ENODATA ? -EBADMSG : err;
}

static const char *describe_fault(int err)
{
	switch (err) {
	case -EBADMSG:
		return "it is damaged or incomplete";
	case -EPROTONOSUPPORT:
		return "it was written by a later rnfsd";
	case -ESTALE:
		return "it is from another machine, or from before a reboot";
	default:
		return strerror(-err);
	}
}

int transfer_receive(int socket, struct transfer *transfer, const struct reporter *reporter)
{
	uint8_t bytes[HEADER_SIZE];
	struct xdr_in header = xdr_in_make(slice_make(bytes, sizeof(bytes)));
	int file = -1, err = receive_with_fds(socket, bytes, sizeof(bytes), &file, 1);

	*transfer = (struct transfer){ 0 };
	if (!err) {
		err = read_header(&header, file, transfer) ?: receive_fds(socket, &transfer->in);
		close(file);
	}
	if (err && err != -ENODATA)
		report(reporter, LOG_ERR, "cannot use the snapshot: %s", describe_fault(err));
	return err;
}

struct saved_section {
	struct slice name, body;
	uint32_t version;
	bool optional;
};

static bool next_section(struct xdr_in *in, struct saved_section *saved)
{
	if (xdr_left(in) == 0)
		return false;
	saved->name = xdr_get_opaque(in, MAX_NAME);
	saved->version = xdr_get_u32(in);
	saved->optional = xdr_get_bool(in);
	saved->body = xdr_get_opaque(in, MAX_FILE);
	return true;
}

static bool can_read(const struct snapshot_section *section, const struct saved_section *saved)
{
	return slice_equal(saved->name, slice_from_string(section->name)) &&
	       saved->version <= section->version;
}

static int check_readable(struct slice file, section_list sections, const struct reporter *reporter)
{
	struct saved_section saved;

	for (struct xdr_in in = xdr_in_make(file); next_section(&in, &saved);) {
		section_list section = sections;

		while (*section && !can_read(*section, &saved))
			section++;
		if (!in.bad && (*section || saved.optional))
			continue;
		report(reporter, LOG_ERR,
		       "rnfsd " RNFSD_VERSION " cannot read version %u of the snapshot's section "
		       "\"%.*s\"",
		       saved.version, (int)saved.name.len, (const char *)saved.name.data);
		return -EPROTONOSUPPORT;
	}
	return 0;
}

static int restore_section(struct transfer *transfer, const struct snapshot_section *section)
{
	struct snapshot_in *body = &transfer->in;
	struct saved_section saved;

	for (struct xdr_in in = xdr_in_make(transfer->file); next_section(&in, &saved);) {
		int err;

		if (!can_read(section, &saved))
			continue;
		body->xdr = xdr_in_make(saved.body);
		body->version = saved.version;
		err = section->restore(body);
		return body->xdr.bad || (!err && xdr_left(&body->xdr) > 0) ? -EBADMSG : err;
	}
	return 0;
}

/* The order is this release's, whichever order the sections were saved in. */
int transfer_restore(struct transfer *transfer, section_list sections,
		     const struct reporter *reporter)
{
	int err = check_readable(transfer->file, sections, reporter);

	transfer->in.age_ms = clock_ms() - transfer->saved_at;
	for (; !err && *sections; sections++) {
		err = restore_section(transfer, *sections);
		if (err)
			report(reporter, LOG_ERR,
			       "cannot restore the snapshot's section \"%s\": %s",
			       (*sections)->name, describe_fault(err));
	}
	return err;
}

void transfer_fini(struct transfer *transfer)
{
	if (transfer->file.len > 0)
		munmap((void *)transfer->file.data, transfer->file.len);
	snapshot_in_fini(&transfer->in);
}
