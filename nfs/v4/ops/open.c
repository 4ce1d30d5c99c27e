/* OPEN: RFC 7530, 16.16 and RFC 8881, 18.16. RFC 9754 adds an open that is only a delegation. */
#include "nfs/common/audit.h"
#include "nfs/v4/attr/attr.h"
#include "nfs/v4/ops/delegation.h"
#include "nfs/v4/ops/ops.h"
#include "nfs/v4/state/record.h"
#include "nfs/v4/state/stateid.h"

enum create_mode {
	UNCHECKED = 0,
	GUARDED = 1,
	EXCLUSIVE = 2,
	EXCLUSIVE_WITH_ATTRS = 3,
};

enum claim {
	CLAIM_NULL = 0,
	CLAIM_PREVIOUS = 1,
	CLAIM_DELEGATE_CUR = 2,
	CLAIM_DELEGATE_PREV = 3,
	CLAIM_FH = 4,
	CLAIM_DELEG_CUR_FH = 5,
	CLAIM_DELEG_PREV_FH = 6,
};

enum {
	RESULT_CONFIRM = 0x02,
	RESULT_LOCKTYPE_POSIX = 0x04,
	RESULT_NO_OPEN_STATEID = 0x10,
	RESULT_MAY_NOTIFY_LOCK = 0x20,
};

struct open_args {
	uint32_t seqid;
	uint32_t access, want, deny;
	uint64_t client;
	struct slice owner;
	bool create;
	enum create_mode mode;
	uint64_t verifier;
	struct nfs4_fattr fattr;
	enum claim claim;
	bool reclaims_delegation;
	struct nfs4_stateid delegation; /* under which the client has opened the file by itself */
	struct fs_name name;
	nfs4_status_t name_status;
};

struct opening {
	const struct open_args *args;
	struct nfs4_sattr sattr;
	struct nfs4_change change; /* no object unless it may be created */
	struct nfs4_fh found;
	const struct nfs4_fh *file; /* the one found by name, or else the current file */
	bool reserved; /* the open stid_id holds the share reservation, which is not yet granted */
	uint32_t stid_id;
	uint32_t checked_access; /* at the grant of the delegation that is claimed */

	struct nfs4_offer offer;
	int offer_err; /* as nfs4_delegate() returns */
	struct nfs4_stateid delegation;
};

static bool is_by_name(const struct open_args *args)
{
	return args->claim == CLAIM_NULL || args->claim == CLAIM_DELEGATE_CUR;
}

static bool is_under_delegation(const struct open_args *args)
{
	return args->claim == CLAIM_DELEGATE_CUR || args->claim == CLAIM_DELEG_CUR_FH;
}

static void get_claim(struct compound *c, struct open_args *args)
{
	args->claim =
		xdr_get_bounded(c->in, c->minor > 0 ? CLAIM_DELEG_PREV_FH : CLAIM_DELEGATE_PREV);
	args->reclaims_delegation =
		args->claim == CLAIM_PREVIOUS && nfs4_is_delegation_type(xdr_get_u32(c->in));
	if (is_under_delegation(args))
		args->delegation = nfs4_get_stateid(c->in);
	if (args->claim != CLAIM_PREVIOUS && args->claim < CLAIM_FH)
		args->name_status = nfs4_get_name(c, &args->name);
}

static void get_args(struct compound *c, struct open_args *args)
{
	struct xdr_in *in = c->in;

	args->name_status = NFS_OK;
	args->fattr = (struct nfs4_fattr){ .values = slice_from_string("") };
	args->seqid = xdr_get_u32(in);
	args->access = xdr_get_u32(in);
	args->want = c->minor > 0 ? args->access & NFS4_WANT_BITS : 0;
	args->access &= ~args->want;
	args->deny = xdr_get_u32(in);
	args->client = xdr_get_u64(in);
	args->owner = xdr_get_opaque(in, NFS4_OPAQUE_MAX);
	args->create = xdr_get_bool(in);
	args->mode = args->create
			     ? xdr_get_bounded(in, c->minor > 0 ? EXCLUSIVE_WITH_ATTRS : EXCLUSIVE)
			     : UNCHECKED;
	args->verifier = args->mode >= EXCLUSIVE ? xdr_get_u64(in) : 0;
	if (args->create && args->mode != EXCLUSIVE)
		nfs4_get_fattr(in, &args->fattr);
	get_claim(c, args);
}

/* 4.0: an owner that was never confirmed starts again, as a new one does. */
static nfs4_status_t take_seqid(struct compound *c, const struct open_args *args)
{
	struct nfs4_owner *owner;
	nfs4_status_t status = nfs4_owner_obtain(c, NFS4_STID_OPEN, args->owner, &owner);
	struct nfs4_open *open;

	if (status)
		return status;
	if (owner->confirmed || owner->busy)
		return nfs4_seqid_begin(c, owner, args->seqid);
	status = nfs4_seqid_begin_anew(c, owner, args->seqid);
	LIST_FOREACH_SAFE(open, &owner->opens, of_owner)
		nfs4_open_revoke(open);
	return status;
}

static nfs4_status_t begin(struct compound *c, const struct open_args *args)
{
	nfs4_status_t status = nfs4_use_clientid(c, args->client);

	if (status)
		return status;
	mutex_lock(&c->client->mutex);
	status = c->minor == 0 ? take_seqid(c, args) : NFS_OK;
	/* The limit is checked early too, so that a refused open creates no file. */
	if (!status && args->create)
		status = nfs4_check_state_limit(c, NFS4_STID_OPEN);
	mutex_unlock(&c->client->mutex);
	return status;
}

static nfs4_status_t check_args(const struct compound *c, const struct open_args *args)
{
	if (args->access < NFS4_SHARE_READ || args->access > NFS4_SHARE_BOTH ||
	    args->deny > NFS4_SHARE_BOTH || (args->want & NFS4_WANT_MASK) > NFS4_WANT_CANCEL ||
	    (args->create && args->claim != CLAIM_NULL))
		return NFSERR_INVAL;
	if (args->mode == EXCLUSIVE_WITH_ATTRS &&
	    args->fattr.bits & NFS4_ATTRS_WRITABLE & ~NFS4_ATTRS_EXCLUSIVE)
		return NFSERR_INVAL;
	if (is_under_delegation(args) && c->minor == 0)
		return NFS4ERR_BAD_STATEID;
	if (args->claim == CLAIM_DELEGATE_PREV || args->claim == CLAIM_DELEG_PREV_FH)
		return NFSERR_NOTSUPP;
	if (is_by_name(args) && (nfs4_need_directory(&c->current) || args->name_status))
		return nfs4_need_directory(&c->current) ?: args->name_status;
	return is_under_delegation(args) ? NFS_OK
					 : nfs4_check_grace(c, args->claim == CLAIM_PREVIOUS);
}

static nfs4_status_t create_file(struct compound *c, struct opening *opening)
{
	static const enum fs_create_mode modes[] = { FS_CREATE_UNCHECKED, FS_CREATE_GUARDED,
						     FS_CREATE_EXCLUSIVE, FS_CREATE_EXCLUSIVE };
	const struct open_args *args = opening->args;
	struct fs_create how = { .type = S_IFREG,
				 .mode = modes[args->mode],
				 .verifier = args->verifier };
	/* The record comes first, so that no file is created for an open that is refused. */
	nfs4_status_t status = nfs4_record_opener(c, false);
	int err;

	if (status)
		return status;
	err = nfs4_create_object(c, args->name.text, &how, &opening->sattr, &opening->found);

	/* A file that is there can be opened, although none could have been made. */
	if (err == -EROFS && args->mode == UNCHECKED) {
		err = nfs4_find_child(c, &c->current, args->name.text, &opening->found);
		err = err == -ENOENT ? -EROFS : err;
	}
	return nfs4_status(err);
}

static nfs4_status_t find_file(struct compound *c, struct opening *opening)
{
	const struct open_args *args = opening->args;
	nfs4_status_t status = NFS_OK;

	opening->file = is_by_name(args) ? &opening->found : &c->current;
	if (args->create)
		status = nfs4_change_begin(&opening->change, &c->current);
	else if (is_by_name(args))
		status = nfs4_change_none(&opening->change, &c->current);
	if (!status && args->create)
		status = create_file(c, opening);
	else if (!status && is_by_name(args))
		status = nfs4_status(
			nfs4_find_child(c, &c->current, args->name.text, &opening->found));
	if (status)
		return status;
	opening->found.object.caller.clientid = c->current.object.caller.clientid;
	status = nfs4_need_regular(c, opening->file);

	/*
	 * RFC 7530, 16.16.5 has SYMLINK for every special file. Later versions have WRONG_TYPE,
	 * which Linux turns into EIO. After SYMLINK it looks the name up, and opens the file by
	 * itself.
	 */
	return status == NFSERR_INVAL || status == NFS4ERR_WRONG_TYPE ? NFS4ERR_SYMLINK : status;
}

/* Whether the export, or the server's own mount of the file system, is read-only. */
static bool is_read_only(const struct nfs_object *file)
{
	struct statvfs stats;

	return file->caller.read_only ||
	       (fs_statvfs(&file->caller, file->node, &stats) == 0 && stats.f_flag & ST_RDONLY);
}

/* Opens the descriptor too, so that its errors come now. */
static int check_permission(const struct compound *c, const struct opening *opening, int mode)
{
	const struct nfs_object *file = &opening->file->object;
	bool is_open = opening->args->claim == CLAIM_PREVIOUS || is_under_delegation(opening->args);
	bool checked =
		opening->checked_access & (mode == R_OK ? NFS4_SHARE_READ : NFS4_SHARE_WRITE);
	struct fs_attr attr;
	int granted = mode;

	/* A file's maker may use it whatever its mode, and its owner may get that open back. */
	if (!c->created && !is_open)
		granted = fs_access(&file->caller, file->node, mode);
	if (granted == 0 && mode == R_OK)
		granted = fs_access(&file->caller, file->node, X_OK);
	if (granted < 0)
		return granted;
	if (granted == 0)
		return mode == W_OK && is_read_only(file) ? -EROFS : -EACCES;
	return fs_authorise_io(&file->caller, file->node, mode, !is_open || checked, &attr);
}

/* To deny reading conflicts with any delegation, as writing does. */
static int recall_conflicts(const struct opening *opening)
{
	const struct nfs_object *file = &opening->file->object;
	bool exclusive =
		opening->args->access & NFS4_SHARE_WRITE || opening->args->deny & NFS4_SHARE_READ;

	return fs_recall_conflicts(&file->caller, file->node, exclusive ? W_OK : R_OK);
}

static nfs4_status_t check_permissions(struct compound *c, struct opening *opening)
{
	const struct open_args *args = opening->args;
	nfs4_status_t status = NFS_OK;

	if (is_under_delegation(args))
		status = nfs4_check_delegation(c, opening->file, &args->delegation,
					       &opening->checked_access);
	if (!status && args->access & NFS4_SHARE_WRITE)
		status = nfs4_status(check_permission(c, opening, W_OK));
	if (!status && args->access & NFS4_SHARE_READ)
		status = nfs4_status(check_permission(c, opening, R_OK));
	return status ?: nfs4_status(recall_conflicts(opening));
}

/* Under the client's mutex: makes the reservation final, and encodes its stateid. */
static uint32_t grant(struct compound *c, const struct opening *opening, struct nfs4_open *open)
{
	const struct open_args *args = opening->args;
	struct nfs4_owner *owner = open->stid.owner;
	uid_t uid = opening->file->object.caller.cred.uid;

	open->accesses_seen |= 1U << args->access;
	open->denies_seen |= 1U << args->deny;
	if (args->access & NFS4_SHARE_READ)
		open->reader = uid;
	if (args->access & NFS4_SHARE_WRITE)
		open->writer = uid;
	open->opener = nfs4_caller(c);
	owner->confirmed |= args->claim == CLAIM_PREVIOUS;
	nfs4_put_new_stateid(c, &open->stid);
	return RESULT_LOCKTYPE_POSIX | (owner->confirmed ? 0 : RESULT_CONFIRM) |
	       (c->minor > 0 ? RESULT_MAY_NOTIFY_LOCK : 0);
}

/* Under the client's mutex. A new deny mode goes on record, and a reclaimed one must be there. */
static nfs4_status_t record_deny(const struct compound *c, const struct opening *opening)
{
	const struct fs_node *node = opening->file->object.node;

	if (opening->args->claim == CLAIM_PREVIOUS)
		return nfs4_may_reclaim(c->client, node, HELD_SHARES | HELD_DELEGATIONS)
			       ? NFS_OK
			       : NFS4ERR_RECLAIM_BAD;
	return nfs4_status(
		nfs4_record_holding(c->client, holding_of(node, HELD_SHARES, 0), &c->req->waiter));
}

/* Under the client's mutex. NFS4ERR_SHARE_DENIED fills in @blocker. */
static nfs4_status_t extend_open(struct compound *c, struct opening *opening, uint32_t *flags,
				 struct share_blocker *blocker)
{
	const struct open_args *args = opening->args;
	uint32_t access = args->access, deny = args->deny;
	struct nfs4_open *open;
	nfs4_status_t status = deny ? record_deny(c, opening) : NFS_OK;
	int err;

	status = status ?: nfs4_open_obtain(c, args->owner, opening->file->object.node, &open);
	if (status)
		return status;
	if (opening->reserved) { /* It must not conflict with its own reservation. */
		access &= ~open->share.access;
		deny &= ~open->share.deny;
	}
	err = nfs4_open_extend(open, access, deny, blocker);
	if (err) {
		if (!open->share.access)
			nfs4_open_revoke(open);
		return err == -EBUSY ? NFS4ERR_SHARE_DENIED : nfs4_status(err);
	}
	opening->reserved = true;
	opening->stid_id = open->stid.id;
	/* A delegation may have been granted until the reservation was held. */
	err = recall_conflicts(opening);
	if (!err && flags)
		*flags = grant(c, opening, open);
	if (!err && flags && args->deny && args->claim == CLAIM_PREVIOUS)
		file_list_note_reclaim(c->client->files);
	return nfs4_status(err);
}

/* Takes the share reservation. Given a place for the result's @flags, it also grants the open. */
static nfs4_status_t reserve(struct compound *c, struct opening *opening, uint32_t *flags)
{
	struct share_blocker blocker;
	nfs4_status_t status;
	int err;

	do {
		mutex_lock(&c->client->mutex);
		status = extend_open(c, opening, flags, &blocker);
		mutex_unlock(&c->client->mutex);
		if (status != NFS4ERR_SHARE_DENIED)
			return status;
		err = share_expire_blocker(&blocker, &c->req->waiter);
	} while (!err);
	if (err != -EBUSY)
		return nfs4_status(err);
	return opening->args->claim == CLAIM_PREVIOUS ? NFS4ERR_RECLAIM_CONFLICT : status;
}

static bool truncates(const struct compound *c, const struct opening *opening)
{
	return !c->created && opening->sattr.given & ATTR(SIZE) && opening->sattr.fs.size == 0;
}

static nfs4_status_t truncate_file(const struct opening *opening)
{
	const struct nfs_object *file = &opening->file->object;

	if (!(opening->args->access & NFS4_SHARE_WRITE))
		return NFSERR_INVAL;
	return nfs4_status(fs_setattr(&file->caller, file->node,
				      &(struct fs_sattr){ .valid = FS_SET_SIZE }, true));
}

/* The union of the values that have a bit in @seen. */
static uint32_t granted_bits(uint32_t seen)
{
	uint32_t bits = 0;

	for (uint32_t value = NFS4_SHARE_READ; value <= NFS4_SHARE_BOTH; value++)
		bits |= seen & 1U << value ? value : 0;
	return bits;
}

/* Gives the reservation back, but for what is granted, which may be by another OPEN. */
static void withdraw(struct compound *c, const struct opening *opening)
{
	bool stops_writing = false;
	struct nfs4_stid *stid;
	struct nfs4_open *open;

	mutex_lock(&c->client->mutex);
	stid = nfs4_stid_find(c->client, opening->stid_id);
	open = stid && stid->type == NFS4_STID_OPEN ? nfs4_open_of(stid) : NULL;
	if (open && open->accesses_seen)
		stops_writing = nfs4_open_reduce(open, granted_bits(open->accesses_seen),
						 granted_bits(open->denies_seen));
	else if (open)
		nfs4_open_revoke(open);
	mutex_unlock(&c->client->mutex);
	if (stops_writing)
		fs_writer_remove(opening->file->object.node);
}

/*
 * The file is truncated only once the reservation is held. In 4.1 the owner's CLOSE or
 * OPEN_DOWNGRADE may come meanwhile, so what it has taken away is reserved again with the grant.
 */
static nfs4_status_t conclude(struct compound *c, struct opening *opening, uint32_t *flags)
{
	nfs4_status_t status = NFS_OK;

	if (truncates(c, opening))
		status = reserve(c, opening, NULL) ?: truncate_file(opening);
	status = status ?: reserve(c, opening, flags);
	if (status && opening->reserved)
		withdraw(c, opening);
	return status;
}

static nfs4_attrs_t attrs_set(const struct compound *c, const struct opening *opening)
{
	if (!c->created)
		return truncates(c, opening) ? ATTR(SIZE) : 0;
	/* The client must set the times that hold its verifier. */
	return opening->sattr.given |
	       (opening->args->mode >= EXCLUSIVE ? ATTR(TIME_ACCESS) | ATTR(TIME_MODIFY) : 0);
}

/* A client that states no wish is given a delegation too. */
static bool may_delegate(const struct compound *c, const struct open_args *args)
{
	uint32_t want = args->want & NFS4_WANT_MASK;

	if (c->minor == 0 || is_under_delegation(args))
		return false;
	if (args->claim == CLAIM_PREVIOUS)
		return args->reclaims_delegation;
	return want < NFS4_WANT_NO_DELEGATION &&
	       !(want == NFS4_WANT_READ_DELEGATION && args->access & NFS4_SHARE_WRITE);
}

/* Describes the delegation that may follow the open, and waits for its record if that is due. */
static nfs4_status_t prepare_offer(struct compound *c, struct opening *opening)
{
	const struct open_args *args = opening->args;

	opening->offer = (struct nfs4_offer){
		.file = &opening->file->object,
		.writes = args->access & NFS4_SHARE_WRITE,
		.checked_access = args->access,
		.reclaim = args->claim == CLAIM_PREVIOUS,
		/* An export's root is a directory, so a file's directory is a real one. */
		.dir = is_by_name(args) ? &c->current.object : NULL,
		.name = args->name.text,
	};
	opening->offer_err =
		may_delegate(c, args) ? nfs4_check_offer(c, &opening->offer) : -EOPNOTSUPP;
	if (opening->offer_err || opening->offer.reclaim)
		return NFS_OK;
	return nfs4_await_delegation_record(c, opening->file->object.node, opening->offer.writes,
					    args->want & NFS4_WANT_MASK);
}

/*
 * RFC 9754, section 4: takes back an open that the delegation makes needless, and with it the
 * stateid that was encoded at @stateid_at. The client must not have heard of that open before.
 */
static bool leave_only_delegation(struct compound *c, const struct opening *opening,
				  size_t stateid_at)
{
	struct nfs4_open *open = NULL;
	struct nfs4_stid *stid;

	if (opening->offer_err || !(opening->args->want & NFS4_WANT_OPEN_XOR_DELEGATION) ||
	    opening->args->deny || opening->offer.reclaim)
		return false;
	mutex_lock(&c->client->mutex);
	stid = nfs4_stid_find(c->client, opening->stid_id);
	if (stid && stid->type == NFS4_STID_OPEN && stid->seqid == 1) {
		open = nfs4_open_of(stid);
		nfs4_open_remove(open);
	}
	mutex_unlock(&c->client->mutex);
	if (!open)
		return false;
	nfs4_open_free(open);
	for (size_t at = 0; at < NFS4_STATEID_SIZE; at += XDR_UNIT)
		xdr_patch_u32(c->out, stateid_at + at, 0);
	c->current.stateid = opening->delegation;
	return true;
}

static nfs4_status_t check_file_grace(const struct opening *opening)
{
	const struct open_args *args = opening->args;

	if (args->claim == CLAIM_PREVIOUS || is_under_delegation(args))
		return NFS_OK;
	return grace_holds_back_open(opening->file->object.node, args->access, args->deny)
		       ? NFS4ERR_GRACE
		       : NFS_OK;
}

static nfs4_status_t open_file(struct compound *c, struct opening *opening)
{
	const struct open_args *args = opening->args;
	size_t stateid_at = c->out->len;
	uint32_t flags = 0;
	nfs4_status_t status = nfs4_sattr_init(c, &args->fattr, S_IFREG, &opening->sattr);

	status = status ?: find_file(c, opening) ?: check_permissions(c, opening);
	status = status ?: check_file_grace(opening) ?: prepare_offer(c, opening);
	status = status ?: nfs4_record_opener(c, args->claim == CLAIM_PREVIOUS);
	status = status ?: conclude(c, opening, &flags);
	if (status)
		return status;
	audit_open(&opening->file->object, args->access & NFS4_SHARE_READ,
		   args->access & NFS4_SHARE_WRITE);
	if (!opening->offer_err)
		opening->offer_err = nfs4_delegate(c, &opening->offer, &opening->delegation);
	if (leave_only_delegation(c, opening, stateid_at))
		flags |= RESULT_NO_OPEN_STATEID;

	nfs4_put_change(c->out, &opening->change);
	xdr_put_u32(c->out, flags);
	nfs4_put_bitmap(c->out, attrs_set(c, opening));
	if (opening->offer_err)
		nfs4_put_no_delegation(c->out, args->want & NFS4_WANT_MASK, opening->offer_err);
	else
		nfs4_put_delegation(c->out, &opening->offer, &opening->delegation);

	if (is_by_name(args)) {
		opening->found.stateid = c->current.stateid;
		opening->found.has_stateid = true;
		nfs4_set_current(c, &opening->found);
		opening->found.object.node = NULL;
	}
	return NFS_OK;
}

nfs4_status_t nfs4_open(struct compound *c)
{
	struct open_args args;
	struct opening opening = { .args = &args };
	nfs4_status_t status;

	get_args(c, &args);
	if (c->in->bad)
		return NFS4ERR_BADXDR;
	status = begin(c, &args) ?: check_args(c, &args) ?: open_file(c, &opening);
	nfs4_sattr_fini(&opening.sattr);
	nfs4_fh_clear(&opening.found);
	return status;
}
