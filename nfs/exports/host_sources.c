#include "nfs/exports/host_sources.h"

#include <netdb.h>

#include "nfs/base/nss_sources.h"

enum {
	SCRATCH_SIZE = 16 * KiB,
};

/* Exempt sources are local, or say "unavailable" of every name that is not theirs. */
static bool is_exempt(const char *source)
{
	static const char *const prefixes[] = { "files", "my", "mdns", "resolve", "libvirt" };

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
		if (strncmp(source, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	}
	return false;
}

static enum nss_status ask_source(const char *source, const struct host_question *question)
{
	char scratch[SCRATCH_SIZE];
	nss_gethostbyname2_r *by_name;
	nss_gethostbyaddr_r *by_address;
	struct hostent host;
	struct slice bytes;

	if (question->name) {
		by_name = nss_source_function(source, "gethostbyname2_r");
		return by_name ? by_name(question->name, AF_INET, &host, scratch, sizeof(scratch),
					 &errno, &h_errno)
			       : NSS_STATUS_NOTFOUND;
	}
	bytes = addr_bytes(question->addr);
	by_address = nss_source_function(source, "gethostbyaddr_r");
	return by_address ? by_address(bytes.data, bytes.len, question->addr->sa.sa_family, &host,
				       scratch, sizeof(scratch), &errno, &h_errno)
			  : NSS_STATUS_NOTFOUND;
}

/*
 * A source that is listed but not set up is unavailable for good. So for a host that was never
 * known, that counts only if the source has the last word, or says itself that it may recover.
 */
static bool is_down(const char *source, bool is_last, const void *arg)
{
	const struct host_question *question = arg;
	enum nss_status status;
	bool counts;

	h_errno = NETDB_SUCCESS;
	status = is_exempt(source) ? NSS_STATUS_NOTFOUND : ask_source(source, question);
	counts = question->was_known || is_last || h_errno == TRY_AGAIN;
	return status == NSS_STATUS_TRYAGAIN || (status == NSS_STATUS_UNAVAIL && counts);
}

bool host_source_is_down(const struct host_question *question)
{
	return nss_any_source_is_down("hosts", is_down, question);
}
