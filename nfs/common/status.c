#include "nfs/common/status.h"

#include <unistd.h>

#include "nfs/common/access.h"
#include "rpc/util/log.h"

static const uint16_t statuses[] = {
	[EPERM] = NFSERR_PERM,
	[ENOENT] = NFSERR_NOENT,
	[EIO] = NFSERR_IO,
	[ENXIO] = NFSERR_NXIO,
	[EACCES] = NFSERR_ACCES,
	[EBUSY] = NFSERR_ACCES,
	[ETXTBSY] = NFSERR_IO,
	[EEXIST] = NFSERR_EXIST,
	[EXDEV] = NFSERR_XDEV,
	[ENOTDIR] = NFSERR_NOTDIR,
	[EISDIR] = NFSERR_ISDIR,
	[EINVAL] = NFSERR_INVAL,
	[EILSEQ] = NFSERR_INVAL,
	[ELOOP] = NFSERR_INVAL,
	[EFBIG] = NFSERR_FBIG,
	[ENOSPC] = NFSERR_NOSPC,
	[EROFS] = NFSERR_ROFS,
	[EMLINK] = NFSERR_MLINK,
	[ENAMETOOLONG] = NFSERR_NAMETOOLONG,
	[ENOTEMPTY] = NFSERR_NOTEMPTY,
	[EDQUOT] = NFSERR_DQUOT,
	[ESTALE] = NFSERR_STALE,
	[EOPNOTSUPP] = NFSERR_NOTSUPP,
	[ENOSYS] = NFSERR_NOTSUPP,
	[EAGAIN] = NFSERR_DELAY,
	[ENOMEM] = NFSERR_DELAY,
	[EMFILE] = NFSERR_DELAY,
	[ENFILE] = NFSERR_DELAY,
};

enum nfs_status nfs_status_from_errno(int err)
{
	switch (-err) {
	case 0:
		return NFS_OK;
	case EWRONGSEC:
		return NFSERR_ACCES;
	case EBADHANDLE:
		return NFSERR_BADHANDLE;
	case EBADCOOKIE:
		return NFSERR_BAD_COOKIE;
	case ETOOSMALL:
		return NFSERR_TOOSMALL;
	}
	if (err == -EMFILE || err == -ENFILE)
		log_limited(LOG_WARNING, "out of file descriptors; raise LimitNOFILE");
	if ((size_t)-err < ARRAY_SIZE(statuses) && statuses[-err])
		return statuses[-err];
	log_limited(LOG_WARNING, "a file operation failed: %s", strerror(-err));
	return NFSERR_IO;
}

/* What each bit takes, on a directory and on anything else. 0 means that it does not apply. */
static const struct {
	uint32_t bit;
	int on_directory, on_file;
} access_rules[] = {
	{ NFS_ACCESS_READ, R_OK, R_OK },	  { NFS_ACCESS_LOOKUP, X_OK, 0 },
	{ NFS_ACCESS_MODIFY, W_OK | X_OK, W_OK }, { NFS_ACCESS_EXTEND, W_OK | X_OK, W_OK },
	{ NFS_ACCESS_DELETE, W_OK | X_OK, 0 },	  { NFS_ACCESS_EXECUTE, 0, X_OK },
	{ NFS_ACCESS_XAREAD, R_OK, R_OK },	  { NFS_ACCESS_XAWRITE, W_OK, W_OK },
	{ NFS_ACCESS_XALIST, R_OK, R_OK },
};

static int rule_needs(size_t rule, mode_t type)
{
	return type == S_IFDIR ? access_rules[rule].on_directory : access_rules[rule].on_file;
}

/* The bits whose needs are all among @modes. */
static uint32_t bits_within(mode_t type, int modes)
{
	uint32_t bits = 0;

	for (size_t i = 0; i < ARRAY_SIZE(access_rules); i++) {
		if (rule_needs(i, type) && !(rule_needs(i, type) & ~modes))
			bits |= access_rules[i].bit;
	}
	return bits;
}

uint32_t nfs_access_meaningful(mode_t type)
{
	return bits_within(type, R_OK | W_OK | X_OK);
}

int nfs_access_granted(const struct nfs_object *object, uint32_t asked)
{
	mode_t type = fs_info(object->node)->type;
	int modes = 0;

	for (size_t i = 0; i < ARRAY_SIZE(access_rules); i++) {
		if (asked & access_rules[i].bit)
			modes |= rule_needs(i, type);
	}
	modes = fs_access(&object->caller, object->node, modes);
	return modes < 0 ? modes : (int)(bits_within(type, modes) & asked);
}

static const mode_t types[] = { 0, S_IFREG, S_IFDIR, S_IFBLK, S_IFCHR, S_IFLNK, S_IFSOCK, S_IFIFO };

uint32_t nfs_type_from_mode(mode_t mode)
{
	uint32_t type = 1;

	while (type < ARRAY_SIZE(types) - 1 && types[type] != (mode & S_IFMT))
		type++;
	return type;
}

mode_t nfs_type_to_mode(uint32_t type)
{
	return type < ARRAY_SIZE(types) ? types[type] : 0;
}
