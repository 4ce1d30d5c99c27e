/*
 * `rnfsctl locks`, `opens` and `delegations`: who holds which file.
 *
 * The rows are made under the mutexes that guard the state, so the clients are listed first.
 */
#include <inttypes.h>

#include "daemon/control/clients.h"
#include "nfs/exports/probe.h"
#include "nfs/fs/path.h"
#include "nfs/nlm/nlm.h"
#include "nfs/v4/state/inspect.h"

struct listing {
	struct command *command;
	json_t *clients, *rows;

	/* The file or directory that was asked about; by default, "/". */
	char path[PATH_MAX];
	struct statx stx;
};

/* What every row has. */
struct holding {
	char path[PATH_MAX];
	bool named; /* or else the path is its export's */
	uint64_t inode;
	struct client_id id;
	const char *address;
};

static bool begin_listing(struct listing *listing, struct command *command, const char *name)
{
	const char *path = command->argc > 1 ? command->argv[1] : "/";
	int err;

	if (path[0] != '/')
		return report(&command->to_caller, LOG_ERR, "%s: give the whole path", path);
	err = fs_identify(path, &listing->stx, listing->path);
	if (err)
		return report(&command->to_caller, LOG_ERR, "%s: %s", path, strerror(-err));
	listing->command = command;
	listing->clients = clients_by_id();
	listing->rows = json_array();
	json_object_set_new(command->result, name, listing->rows);
	return true;
}

/* False if @node was not asked about. */
static bool find_holding(const struct listing *listing, const struct fs_node *node,
			 struct client_id id, struct holding *holding)
{
	struct fs_inode_id asked = fs_inode_id_of(&listing->stx), inode = fs_info(node)->id;

	holding->inode = inode.ino;
	holding->id = id;
	holding->address = client_field(json_object_get(listing->clients, id.text), "address");
	if (S_ISDIR(listing->stx.stx_mode)) {
		holding->named = fs_node_path(node, holding->path);
		return path_is_within(holding->path, listing->path);
	}
	holding->named = true;
	memcpy(holding->path, listing->path, sizeof(holding->path));
	return asked.dev == inode.dev && asked.ino == inode.ino;
}

/* Takes @details, and puts @columns between the client and the path. */
static void add_row(const struct listing *listing, const struct holding *holding, json_t *details,
		    const char *columns)
{
	json_t *row = json_pack("{ss ss so so}", "client", holding->id.text, "address",
				holding->address, holding->named ? "path" : "export",
				json_text(holding->path), "inode", json_u64(holding->inode));
	FILE *text = listing->command->text;

	json_object_update_new(row, details);
	json_array_append_new(listing->rows, row);
	fprintf(text, "%-21s %-15s %s ", holding->id.text, holding->address, columns);
	if (!holding->named)
		fprintf(text, "inode %" PRIu64 " in ", holding->inode);
	exports_print_word(holding->path, text);
	fputc('\n', text);
}

#define LOCK_COLUMNS "%-7s %-5s %-21s"

static void add_lock(struct fs_node *node, const struct lock_owner *owner,
		     const struct lock_range *range, bool held, void *listing)
{
	const char *state = held ? "held" : "waiting", *type = range->exclusive ? "write" : "read";
	bool to_end = range->last == UINT64_MAX;
	char bytes[48], columns[80];
	struct holding holding;

	if (!find_holding(listing, node, client_id(owner->protocol, owner->client), &holding))
		return;
	if (to_end)
		snprintf(bytes, sizeof(bytes), "%" PRIu64 "-end", range->first);
	else
		snprintf(bytes, sizeof(bytes), "%" PRIu64 "-%" PRIu64, range->first, range->last);
	snprintf(columns, sizeof(columns), LOCK_COLUMNS, state, type, bytes);
	add_row(listing, &holding,
		json_pack("{ss ss so so}", "state", state, "type", type, "first",
			  json_u64(range->first), "last",
			  to_end ? json_null() : json_u64(range->last)),
		columns);
}

bool command_locks(struct command *command)
{
	struct listing listing;
	int err;

	if (!begin_listing(&listing, command, "locks"))
		return false;
	fprintf(command->text, "%-21s %-15s " LOCK_COLUMNS " PATH\n", "CLIENT", "ADDRESS", "STATE",
		"TYPE", "BYTES");
	err = lock_each(add_lock, &listing);
	json_decref(listing.clients);
	return !err ||
	       report(&command->to_caller, LOG_ERR, "the list is incomplete: %s", strerror(-err));
}

#define OPEN_COLUMNS "%-6s %-5s"

static void add_open(const struct listing *listing, const struct fs_node *node, struct client_id id,
		     uint32_t access, uint32_t deny)
{
	static const char *const modes[] = { "none", "read", "write", "both" };
	struct holding holding;
	char columns[16];

	if (!find_holding(listing, node, id, &holding))
		return;
	snprintf(columns, sizeof(columns), OPEN_COLUMNS, modes[access], modes[deny]);
	add_row(listing, &holding,
		json_pack("{ss ss}", "access", modes[access], "deny", modes[deny]), columns);
}

static void add_nfs4_open(const struct nfs4_open_info *open, void *listing)
{
	add_open(listing, open->node, client_id(LOCK_NFS4, open->client), open->access, open->deny);
}

static void add_nlm_share(const struct nlm_share_info *share, void *listing)
{
	add_open(listing, share->node, client_id(LOCK_NLM, share->host), share->access,
		 share->deny);
}

bool command_opens(struct command *command)
{
	struct listing listing;

	if (!begin_listing(&listing, command, "opens"))
		return false;
	fprintf(command->text, "%-21s %-15s " OPEN_COLUMNS " PATH\n", "CLIENT", "ADDRESS", "ACCESS",
		"DENY");
	nfs4_inspect_opens(add_nfs4_open, &listing);
	nlm_each_share(add_nlm_share, &listing);
	json_decref(listing.clients);
	return true;
}

#define DELEGATION_COLUMNS "%-8s %-9s"

static void add_delegation(const struct nfs4_delegation_info *held, void *listing)
{
	const char *state = held->recalled ? "recalled" : "held";
	const char *type = held->writes ? "write" : "read";
	struct holding holding;
	char columns[32];

	if (!find_holding(listing, held->node, client_id(LOCK_NFS4, held->client), &holding))
		return;
	if (fs_info(held->node)->type == S_IFDIR)
		type = "directory";
	snprintf(columns, sizeof(columns), DELEGATION_COLUMNS, state, type);
	add_row(listing, &holding, json_pack("{ss ss}", "state", state, "type", type), columns);
}

bool command_delegations(struct command *command)
{
	struct listing listing;

	if (!begin_listing(&listing, command, "delegations"))
		return false;
	fprintf(command->text, "%-21s %-15s " DELEGATION_COLUMNS " PATH\n", "CLIENT", "ADDRESS",
		"STATE", "TYPE");
	nfs4_inspect_delegations(add_delegation, &listing);
	json_decref(listing.clients);
	return true;
}
