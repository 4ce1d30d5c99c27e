/* The paths of exports, which need not exist yet. */
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "nfs/exports/draft.h"

/* Appends the components of @rest to @path, which is "" for the root, minding "." and "..". */
static void append_tidily(char *path, const char *rest)
{
	char *end = path + strlen(path);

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
	if (len == 0 || strcmp(real, "/") == 0)
		real[0] = '\0';
	append_tidily(real, written + len);
	append_tidily(tidy, written);

	return (struct draft_path){
		.real = draft_keep(draft, real),
		.alias = strcmp(tidy, real) != 0 ? draft_keep(draft, tidy) : NULL,
	};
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
