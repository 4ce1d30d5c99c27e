/* The paths of exports, which need not exist yet. */
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "nfs/exports/draft.h"

/* Appends the components of @rest to @path, which may be empty, minding "." and "..". */
static void append_tidily(char *path, const char *rest)
{
	char *end = strcmp(path, "/") == 0 ? path : path + strlen(path);

	while (*(rest += strspn(rest, "/"))) {
		size_t len = strcspn(rest, "/");

		if (len == 2 && memcmp(rest, "..", 2) == 0) {
			while (end > path && *--end != '/')
				continue;
		} else if (len != 1 || rest[0] != '.') {
			*end++ = '/';
			end = mempcpy(end, rest, len);
		}
		rest += len;
	}
	if (end == path)
		*end++ = '/';
	*end = '\0';
}

struct draft_path path_resolve(struct draft *draft, const char *written)
{
	char prefix[PATH_MAX], real[2 * PATH_MAX], tidy[PATH_MAX + 1] = "";
	size_t len;

	/* Links in the part that exists are resolved, so that the rest can appear later. */
	snprintf(prefix, sizeof(prefix), "%s", written);
	while ((len = strlen(prefix)) && !realpath(prefix, real))
		*strrchr(prefix, '/') = '\0';
	if (len == 0)
		real[0] = '\0';
	append_tidily(real, written + len);
	append_tidily(tidy, written);

	return (struct draft_path){
		.real = draft_keep(draft, real),
		.alias = strcmp(tidy, real) != 0 ? draft_keep(draft, tidy) : NULL,
	};
}

void exports_locate(const struct exports_table *table, const char *asked, char path[2 * PATH_MAX])
{
	char tidy[PATH_MAX + 1] = "";
	const char *real = "";
	size_t best_len = 0;

	append_tidily(tidy, asked);
	for (size_t i = 0; i < table->count + table->closed; i++) {
		for (unsigned int j = 0; j < table->exports[i].naliases; j++) {
			const char *alias = table->exports[i].aliases[j];
			size_t len = strlen(alias);

			if (len > best_len && strncmp(tidy, alias, len) == 0 &&
			    (tidy[len] == '/' || tidy[len] == '\0')) {
				real = table->exports[i].path;
				best_len = len;
			}
		}
	}
	path[0] = '\0';
	append_tidily(path, real);
	append_tidily(path, tidy + best_len);
}

bool path_fits(struct draft *draft, struct origin at, const char *path)
{
	return strlen(path) <= EXPORT_MAX_PATH ||
	       draft_error(draft, at,
			   "the path is longer than the %d bytes that a client can ask for; bind "
			   "it to a shorter one",
			   EXPORT_MAX_PATH);
}

void path_check(struct draft *draft, struct origin at, const char *path)
{
	struct stat st;

	if (stat(path, &st))
		draft_warn(draft, at, "cannot reach %s: %m; it will be served once it exists",
			   path);
	else if (!S_ISDIR(st.st_mode))
		draft_warn(draft, at, "%s is not a directory; export the one that holds it", path);
	else
		return;
	draft->table->warnings++;
}
