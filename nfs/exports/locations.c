#include "nfs/exports/locations.h"

#include <ctype.h>

bool locations_next(const char **text, struct export_location *location)
{
	const char *at = strchr(*text, '@'), *end;

	if (**text != '/' || !at)
		return false;
	/* No host starts with a slash, so this is never a colon of an IPv6 address. */
	end = strstr(at, ":/") ?: strchr(at, '\0');
	location->path = slice_make(*text, at - *text);
	location->hosts = slice_make(at + 1, end - at - 1);
	*text = *end ? end + 1 : end;
	return true;
}

bool locations_next_host(struct slice *hosts, struct slice *host)
{
	const uint8_t *plus;

	if (!hosts->data)
		return false;
	plus = memchr(hosts->data, '+', hosts->len);
	*host = slice_make(hosts->data, plus ? (size_t)(plus - hosts->data) : hosts->len);
	*hosts = plus ? slice_make(plus + 1, hosts->len - host->len - 1) : slice_make(NULL, 0);
	if (host->len >= 2 && host->data[0] == '[' && host->data[host->len - 1] == ']')
		*host = slice_make(host->data + 1, host->len - 2);
	return true;
}

static bool host_valid(struct slice host, bool bracketed)
{
	for (size_t i = 0; i < host.len; i++)
		if (!isalnum(host.data[i]) && !strchr(bracketed ? ":." : "-._", host.data[i]))
			return false;
	return host.len > 0;
}

bool locations_valid(const char *text)
{
	struct export_location location;
	struct slice host;

	do {
		if (!locations_next(&text, &location))
			return false;
		while (locations_next_host(&location.hosts, &host))
			if (!host_valid(host, host.data[-1] == '['))
				return false;
	} while (*text);
	return true;
}
