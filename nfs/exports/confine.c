/* The exports of a server that has one identity. */
#include "nfs/exports/draft.h"

static struct {
	bool on;
	uid_t uid;
	gid_t gid;
} confined;

void exports_confine(uid_t uid, gid_t gid)
{
	confined.on = true;
	confined.uid = uid;
	confined.gid = gid;
}

/* The client's root acts as the server's user. Others get what the files' modes give them. */
void confine_apply(struct export_entry *entry)
{
	if (confined.on)
		entry->anonuid = confined.uid;
}

bool confine_check(struct draft *draft, const struct export_entry *entry)
{
	bool is_ours = entry->anonuid == confined.uid && entry->anongid == confined.gid;

	for (unsigned int i = 0; i < entry->nflavors; i++)
		is_ours = is_ours && entry->flavors[i].all_squash;
	if (!confined.on || is_ours)
		return true;
	return draft_error(
		draft, entry_origin(entry),
		"this server can act as no user but its own; give %s the options "
		"all_squash,anonuid=%u,anongid=%u, or run as root with CAP_SETUID, CAP_SETGID and "
		"CAP_DAC_OVERRIDE",
		entry->client, confined.uid, confined.gid);
}
