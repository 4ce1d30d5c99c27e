/* What NFSv3, NFSv4 and MOUNT have in common on the wire. */
#pragma once

#include <sys/stat.h>

#include "rpc/util/base.h"

/* The status codes that versions 3 and 4 share: RFC 1813, 2.6 and RFC 7530, 13. */
enum nfs_status {
	NFS_OK = 0,
	NFSERR_PERM = 1,
	NFSERR_NOENT = 2,
	NFSERR_IO = 5,
	NFSERR_NXIO = 6,
	NFSERR_ACCES = 13,
	NFSERR_EXIST = 17,
	NFSERR_XDEV = 18,
	NFSERR_NOTDIR = 20,
	NFSERR_ISDIR = 21,
	NFSERR_INVAL = 22,
	NFSERR_FBIG = 27,
	NFSERR_NOSPC = 28,
	NFSERR_ROFS = 30,
	NFSERR_MLINK = 31,
	NFSERR_NAMETOOLONG = 63,
	NFSERR_NOTEMPTY = 66,
	NFSERR_DQUOT = 69,
	NFSERR_STALE = 70,
	NFSERR_BADHANDLE = 10001,
	NFSERR_NOT_SYNC = 10002,
	NFSERR_BAD_COOKIE = 10003,
	NFSERR_NOTSUPP = 10004,
	NFSERR_TOOSMALL = 10005,
	NFSERR_SERVERFAULT = 10006,
	NFSERR_BADTYPE = 10007,
	NFSERR_DELAY = 10008, /* JUKEBOX, in version 3 */
};

/* @err is 0 or a negative errno. */
enum nfs_status nfs_status_from_errno(int err);

enum nfs_stability {
	NFS_UNSTABLE = 0,
	NFS_DATA_SYNC = 1,
	NFS_FILE_SYNC = 2,
};

enum nfs_access_bits {
	NFS_ACCESS_READ = 0x01,
	NFS_ACCESS_LOOKUP = 0x02,
	NFS_ACCESS_MODIFY = 0x04,
	NFS_ACCESS_EXTEND = 0x08,
	NFS_ACCESS_DELETE = 0x10,
	NFS_ACCESS_EXECUTE = 0x20,
	NFS_ACCESS_XAREAD = 0x40, /* RFC 8276 */
	NFS_ACCESS_XAWRITE = 0x80,
	NFS_ACCESS_XALIST = 0x100,
};

struct nfs_object;

/* The access bits that mean something for this @type of file. */
uint32_t nfs_access_meaningful(mode_t type);

/* Returns those of the bits @asked that the caller has, or a negative errno. */
int nfs_access_granted(const struct nfs_object *object, uint32_t asked);

/* ftype3 and nfs_ftype4 agree. The second gives 0 for a number that is no type. */
uint32_t nfs_type_from_mode(mode_t mode);
mode_t nfs_type_to_mode(uint32_t type);
