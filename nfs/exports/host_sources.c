#include "nfs/exports/host_sources.h"

#include <dlfcn.h>
#include <limits.h>
#include <netdb.h>
#include <nss.h>
#include <stdio.h>
#include <stdlib.h>

#include "rpc/util/log.h"
#include "rpc/util/text.h"

#define SEPARATORS " \t"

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

/* A module stays loaded, as it does once the C library has used it. */
static void *find_function(const char *source, const char *function)
{
	char name[NAME_MAX];
	void *module;

	snprintf(name, sizeof(name), "libnss_%s.so.2", source);
	module = dlopen(name, RTLD_LAZY);
	snprintf(name, sizeof(name), "_nss_%s_%s", source, function);
	return module ? dlsym(module, name) : NULL;
}

static enum nss_status ask_source(const char *source, const struct host_question *question)
{
	char scratch[SCRATCH_SIZE];
	nss_gethostbyname2_r *by_name;
	nss_gethostbyaddr_r *by_address;
	struct hostent host;
	struct slice bytes;

	if (question->name) {
		by_name = find_function(source, "gethostbyname2_r");
		return by_name ? by_name(question->name, AF_INET, &host, scratch, sizeof(scratch),
					 &errno, &h_errno)
			       : NSS_STATUS_NOTFOUND;
	}
	bytes = addr_bytes(question->addr);
	by_address = find_function(source, "gethostbyaddr_r");
	return by_address ? by_address(bytes.data, bytes.len, question->addr->sa.sa_family, &host,
				       scratch, sizeof(scratch), &errno, &h_errno)
			  : NSS_STATUS_NOTFOUND;
}

/*
 * A source that is listed but not set up is unavailable for good. So for a host that was never
 * known, that counts only if the source has the last word, or says itself that it may recover.
 */
static bool is_down(const char *source, bool is_last, const struct host_question *question)
{
	enum nss_status status;
	bool counts;

	h_errno = NETDB_SUCCESS;
	status = is_exempt(source) ? NSS_STATUS_NOTFOUND : ask_source(source, question);
	counts = question->was_known || is_last || h_errno == TRY_AGAIN;
	if (status != NSS_STATUS_TRYAGAIN && !(status == NSS_STATUS_UNAVAIL && counts))
		return false;
	log_limited(LOG_WARNING, "\"%s\", a source of hosts in nsswitch.conf, is unavailable",
		    source);
	return true;
}

/* Returns what follows "hosts:" in the text of nsswitch.conf, which it overwrites. */
static char *find_sources(char *text)
{
	for (char *line; (line = strsep(&text, "\n"));) {
		line += strspn(line, SEPARATORS);
		*strchrnul(line, '#') = '\0';
		if (strncmp(line, "hosts:", strlen("hosts:")) == 0)
			return line + strlen("hosts:");
	}
	return NULL;
}

bool host_source_is_down(const struct host_question *question)
{
	char *text, *sources = text_read(_PATH_NSSWITCH_CONF, &text) ? NULL : find_sources(text);
	bool down = false;

	/* The other words are actions, such as [NOTFOUND=return]. */
	for (const char *word; !down && (word = strsep(&sources, SEPARATORS));) {
		bool is_last = !sources || !sources[strspn(sources, SEPARATORS)];

		down = *word && !strpbrk(word, "[=]") && is_down(word, is_last, question);
	}
	free(text);
	return down;
}
