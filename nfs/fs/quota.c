#include "nfs/fs/quota.h"

#include <sys/quota.h>
#include <sys/syscall.h>

#include "nfs/fs/private.h"

static int read_quota(const struct fs_node *node, unsigned int command, uint32_t id,
		      struct dqblk *block)
{
	return errno_unless(syscall(SYS_quotactl_fd, node->fd, command, id, block));
}

int fs_quota_get(const struct fs_caller *caller, struct fs_node *node, bool group, uint32_t id,
		 struct fs_quota *quota)
{
	unsigned int command = QCMD((unsigned int)Q_GETQUOTA, group ? GRPQUOTA : USRQUOTA);
	struct dqblk block;
	int err = cred_assume(&caller->cred);

	if (err)
		return err;
	if (caller->cred.uid == 0) {
		CRED_RAISED_SCOPE();
		err = read_quota(node, command, id, &block);
	} else {
		err = read_quota(node, command, id, &block);
	}
	if (err)
		return err == -EPERM || err == -EIO ? err : -ESRCH;

	*quota = (struct fs_quota){
		.bytes = { block.dqb_curspace, block.dqb_bsoftlimit * QIF_DQBLKSIZE,
			   block.dqb_bhardlimit * QIF_DQBLKSIZE, (time_t)block.dqb_btime },
		.files = { block.dqb_curinodes, block.dqb_isoftlimit, block.dqb_ihardlimit,
			   (time_t)block.dqb_itime },
	};
	return 0;
}
