#include "nfs/base/nss_sources.h"

#include <dlfcn.h>
#include <netdb.h>
#include <stdio.h>

#include "rpc/util/log.h"
#include "rpc/util/text.h"

#define SEPARATORS " \t"

/* A module stays loaded, as it does once the C library has used it. */
void *nss_source_function(const char *source, const char *function)
{
	char name[NAME_MAX];
	void *module;

	snprintf(name, sizeof(name), "libnss_%s.so.2", source);
	module = dlopen(name, RTLD_LAZY);
	snprintf(name, sizeof(name), "_nss_%s_%s", source, function);
	return module ? dlsym(module, name) : NULL;
}

/* Returns what follows "@database:" in the text of nsswitch.conf, which it overwrites. */
static char *find_sources(char *text, const char *database)
{
	size_t len = strlen(database);

	for (char *line; (line = strsep(&text, "\n"));) {
		line += strspn(line, SEPARATORS);
		*strchrnul(line, '#') = '\0';
		if (strncmp(line, database, len) == 0 && line[len] == ':')
			return line + len + 1;
	}
	return NULL;
}

bool nss_any_source_is_down(const char *database, nss_source_test *is_down, const void *arg)
{
	char *text, *sources = text_read(_PATH_NSSWITCH_CONF, &text) ? NULL
								     : find_sources(text, database);
	bool down = false;

	/* The other words are actions, such as [NOTFOUND=return]. */
	for (const char *word; !down && (word = strsep(&sources, SEPARATORS));) {
		bool is_last = !sources || !sources[strspn(sources, SEPARATORS)];

		down = *word && !strpbrk(word, "[=]") && is_down(word, is_last, arg);
		if (down)
			log_limited(LOG_WARNING,
				    "\"%s\", a source of %s in nsswitch.conf, is unavailable", word,
				    database);
	}
	free(text);
	return down;
}
