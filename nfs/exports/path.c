/* The paths of exports, which need not exist yet. */
#include "nfs/exports/draft.h"
#include "nfs/exports/probe.h"

struct draft_path path_resolve(struct draft *draft, const char *written)
{
	char tidy[PATH_MAX + 1] = "";
	struct path_probe probe;
	int err = path_probe(written, &probe);

	draft->out_of_memory |= err == -ENOMEM || err == -EAGAIN;
	path_append_tidily(tidy, written);
	return (struct draft_path){
		.real = draft_keep(draft, probe.real),
		.alias = strcmp(tidy, probe.real) != 0 ? draft_keep(draft, tidy) : NULL,
		.err = err || probe.is_directory ? err : -ENOTDIR,
	};
}

void exports_locate(const struct exports_table *table, const char *asked, char path[2 * PATH_MAX])
{
	char tidy[PATH_MAX + 1] = "";
	const char *real = "";
	size_t best_len = 0;

	path_append_tidily(tidy, asked);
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
	path_append_tidily(path, real);
	path_append_tidily(path, tidy + best_len);
}

bool path_fits(struct draft *draft, struct origin at, const char *path)
{
	return strlen(path) <= EXPORT_MAX_PATH ||
	       draft_error(draft, at,
			   "the path is longer than the %d bytes that a client can ask for; bind "
			   "it to a shorter one",
			   EXPORT_MAX_PATH);
}

void path_check(struct draft *draft, struct origin at, struct draft_path path)
{
	if (!path.err)
		return;
	if (path.err == -ENOTDIR)
		draft_warn(draft, at, "%s is not a directory; export the one that holds it",
			   path.real);
	else
		draft_warn(draft, at, "cannot reach %s: %s; it will be served once it %s",
			   path.real, path_probe_strerror(path.err),
			   path.err == -ENOENT ? "exists" : "can be reached");
	draft->table->warnings++;
}
