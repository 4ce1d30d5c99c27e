/* The value of refer= and replicas=: PATH@HOST[+HOST]...[:PATH@HOST[+HOST]...]... */
#pragma once

#include "rpc/util/base.h"

struct export_location {
	struct slice path;  /* absolute */
	struct slice hosts; /* for locations_next_host() */
};

/* Takes the first location off *@text. False at the end, or if it has no path or no "@". */
bool locations_next(const char **text, struct export_location *location);

/* Takes the first host off @hosts, without the brackets of an IPv6 address. False at the end. */
bool locations_next_host(struct slice *hosts, struct slice *host);

bool locations_valid(const char *text);
