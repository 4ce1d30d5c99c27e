/*
 * Notices that a client has restarted: SM_NOTIFY and FREE_ALL.
 *
 * Many machines can share an address, behind NAT or as containers, so a notice frees only what was
 * taken from its address under its name. Nothing else counts as a restart. In particular a LOCK
 * with a later state number does not, since two machines at one address can have the same name.
 */
#include <strings.h>

#include "nfs/nlm/private.h"
#include "rpc/util/log.h"

struct notice {
	const struct rpc_peer *peer;
	struct slice name;
	uint32_t state; /* or 0 */

	/* What is found among the hosts at the sender's address. */
	bool any_host, exact, ambiguous;
	struct slice chosen; /* the name that is meant; its data is NULL if there is none */
	uint8_t chosen_bytes[NLM_MAX_NAME];
};

static bool same_name(struct slice a, struct slice b)
{
	return a.len == b.len &&
	       strncasecmp((const char *)a.data, (const char *)b.data, a.len) == 0;
}

/* Whether @full is @bare with a domain added. */
static bool adds_domain(struct slice full, struct slice bare)
{
	const uint8_t *dot = memchr(full.data, '.', full.len);

	return dot && same_name(slice_make(full.data, (size_t)(dot - full.data)), bare);
}

/* A status monitor may add the domain that its lock manager left out, or the reverse. */
static void consider_host(struct nlm_host *host, void *arg)
{
	struct notice *notice = arg;
	bool exact = same_name(host->name, notice->name);

	notice->any_host = true;
	if (notice->exact || !(exact || adds_domain(notice->name, host->name) ||
			       adds_domain(host->name, notice->name)))
		return;
	if (!exact && notice->chosen.data) {
		notice->ambiguous |= !same_name(host->name, notice->chosen);
		return;
	}
	notice->exact = exact;
	notice->chosen = slice_make(memcpy(notice->chosen_bytes, host->name.data, host->name.len),
				    host->name.len);
}

static void apply_notice(struct nlm_host *host, void *arg)
{
	const struct notice *notice = arg;

	if (!same_name(host->name, notice->chosen))
		return;
	if (!nlm_host_trusts(host, notice->peer)) {
		log_limited(LOG_NOTICE, "ignored a restart notice from %s: illegal port",
			    addr_endpoint(&notice->peer->addr).text);
		return;
	}
	/* A notice can be repeated, and can come after locks that were taken since the restart. */
	if (notice->state && notice->state == host->notified_state)
		return;
	host->notified_state = notice->state;
	nlm_host_drop(host, &(struct nlm_selection){ .spared_state = notice->state },
		      "it says that it has restarted");
}

void nlm_host_restarted(const struct rpc_peer *peer, struct slice name, uint32_t state)
{
	struct notice notice = { .peer = peer, .name = name, .state = state };

	nlm_hosts_each(&peer->addr, consider_host, &notice);
	if (notice.exact || (notice.chosen.data && !notice.ambiguous))
		nlm_hosts_each(&peer->addr, apply_notice, &notice);
	else if (notice.any_host)
		log_limited(LOG_INFO,
			    "ignored a restart notice from %s: no one client there has locked as "
			    "%.*s; see \"rnfsctl clients\"",
			    addr_host(&peer->addr).text, (int)name.len, name.data);
}
