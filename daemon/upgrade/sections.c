#include "daemon/upgrade/sections.h"

#include "daemon/control/export_edits.h"
#include "nfs/audit/log.h"
#include "nfs/common/kernel_users.h"
#include "nfs/common/temporary_limits.h"
#include "nfs/fs/snapshot.h"
#include "nfs/mount/mount_list.h"
#include "nfs/nlm/snapshot.h"
#include "nfs/snapshot.h"
#include "nfs/state/grace.h"
#include "nfs/state/removed_files.h"
#include "nfs/v4/state/snapshot.h"
#include "rpc/gss/gss.h"
#include "rpc/proto/drc.h"
#include "rpc/util/inherit.h"
#include "xprt/tcp/tcp.h"

const struct snapshot_section *const startup_sections[] = { &inherit_section, NULL };

const struct snapshot_section *const advance_sections[] = {
	&export_edits_section,
	&drc_bulk_section,
	&hints_bulk_section,
	NULL,
};

const struct snapshot_section *const restart_advance_sections[] = {
	&drc_bulk_section,
	&hints_bulk_section,
	NULL,
};

/* A section comes after those whose objects it refers to. */
/* clang-format off */
const struct snapshot_section *const state_sections[] = {
	&audit_section,
	&nfs_server_section,
	&tcp_section,
	&drc_latest_section,
	&rpcsec_section,
	&nfs_exports_section,
	&hints_latest_section,
	&fs_section,
	&nfs4_section,
	&nfs4_delegations_section,
	&nlm_section,
	&grace_section,
	&removed_files_section,
	&nfs_lock_waiters_section,
	&mount_list_section,
	&temporary_limits_section,
	&kernel_users_section,
	NULL,
};
/* clang-format on */
