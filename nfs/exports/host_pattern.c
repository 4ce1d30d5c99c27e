/* The forms of a client in exports(5). */
#include <arpa/inet.h>
#include <ctype.h>
#include <limits.h>
#include <stdlib.h>

#include "nfs/exports/draft.h"
#include "rpc/util/text.h"

#define DIGITS	       "0123456789"
#define WILDCARDS      "*?["
#define NAME_MARKS     "-._"
#define WILDCARD_MARKS NAME_MARKS "*?[]!^:/"

enum {
	MAPPED_PREFIX_BITS = 96 /* of ::ffff:0:0 */
};

static bool only(const char *text, const char *set)
{
	return text[strspn(text, set)] == '\0';
}

/* The first character that is neither an ASCII letter, a digit nor one of @marks; or NUL. */
static char first_stray(const char *text, const char *marks)
{
	while (*text && (isalnum((unsigned char)*text) || strchr(marks, *text)))
		text++;
	return *text;
}

/* Stricter than the resolver, which takes "192.0.2" for 192.0.0.2 and "010" for 8. */
static bool parse_address(const char *text, size_t len, union net_addr *addr)
{
	char copy[INET6_ADDRSTRLEN];
	union net_addr parsed = { .in6 = { 0 } };

	if (len >= sizeof(copy))
		return false;
	*(char *)mempcpy(copy, text, len) = '\0';
	if (inet_pton(AF_INET, copy, &parsed.in.sin_addr) == 1)
		parsed.sa.sa_family = AF_INET;
	else if (inet_pton(AF_INET6, copy, &parsed.in6.sin6_addr) == 1)
		parsed.sa.sa_family = AF_INET6;
	else
		return false;
	*addr = addr_from(&parsed.sa);
	return true;
}

struct export_network network_of_host(const union net_addr *addr)
{
	struct slice bytes = addr_bytes(addr);
	struct export_network network = { .len = bytes.len };

	memcpy(network.address, bytes.data, bytes.len);
	memset(network.mask, UINT8_MAX, bytes.len);
	return network;
}

static bool parse_subnet(const char *text, struct export_network *network)
{
	const char *slash = strchr(text, '/'), *mask = slash + 1;
	union net_addr addr;
	unsigned long bits;

	if (!parse_address(text, slash - text, &addr))
		return false;
	*network = network_of_host(&addr);
	if (strchr(mask, '.'))
		return network->len == sizeof(struct in_addr) &&
		       inet_pton(AF_INET, mask, network->mask) == 1;

	if (!*mask || !only(mask, DIGITS))
		return false;
	bits = strtoul(mask, NULL, 10);
	if (addr.sa.sa_family == AF_INET && strchr(text, ':'))
		bits -= MAPPED_PREFIX_BITS;
	if (bits > network->len * CHAR_BIT)
		return false;
	for (size_t i = 0; i < network->len; i++, bits -= MIN(bits, CHAR_BIT))
		network->mask[i] = (uint8_t)(0xff00 >> MIN(bits, CHAR_BIT));
	return true;
}

static enum draft_state take_subnet(struct draft *draft, struct export_entry *entry)
{
	static const uint8_t zeros[sizeof(entry->network.mask)];

	if (!parse_subnet(entry->client, &entry->network)) {
		draft_error(draft, entry_origin(entry),
			    "\"%s\" is not a subnet; write a whole address and a prefix length, "
			    "as in 192.0.2.0/24 or 2001:db8::/48",
			    entry->client);
		return DRAFT_BAD_SUBNET;
	}
	if (memcmp(entry->network.mask, zeros, entry->network.len) == 0)
		draft_warn(draft, entry_origin(entry),
			   "%s admits every IPv%d client; write * if you mean everyone",
			   entry->client, entry->network.len == sizeof(struct in_addr) ? 4 : 6);
	return DRAFT_GOOD;
}

/* Patterns are matched against names, so one that looks like an address admits nobody. */
static void warn_of_address_pattern(struct draft *draft, const struct export_entry *entry)
{
	const char *text = entry->client;

	if (strchr(text, ':'))
		draft_warn(draft, entry_origin(entry),
			   "%s is a pattern for host names and matches no address; write IPv6 "
			   "without brackets or wildcards, as in 2001:db8::1 or 2001:db8::/48",
			   text);
	else if (strchr(text, '/') || (strpbrk(text, DIGITS) && only(text, DIGITS ".*?[]-")))
		draft_warn(draft, entry_origin(entry),
			   "%s is a pattern for host names and matches no address; write a subnet, "
			   "as in 192.0.2.0/24",
			   text);
}

static bool check_characters(struct draft *draft, const struct export_entry *entry,
			     const char *marks)
{
	const char *text = entry->client;
	char stray = first_stray(text, marks);

	if (!stray)
		return true;
	if (!isascii(stray))
		return draft_error(draft, entry_origin(entry), "client \"%s\" has " TEXT_NOT_ASCII,
				   text);
	return draft_error(draft, entry_origin(entry),
			   "\"%s\" is not a client, because of the '%c'; write each as "
			   "client(options), with blanks between clients and nowhere else",
			   text, stray);
}

static bool take_name(struct draft *draft, struct export_entry *entry)
{
	const char *text = entry->client;

	if (only(text, DIGITS ".") || strchr(text, ':'))
		return draft_error(draft, entry_origin(entry),
				   "\"%s\" is not an address; write it in full, as in 192.0.2.1 or "
				   "2001:db8::1, with no port or zone",
				   text);
	return check_characters(draft, entry, NAME_MARKS);
}

static enum export_client_kind classify(const char *text, union net_addr *addr)
{
	if (strcmp(text, "*") == 0)
		return EXPORT_ANYONE;
	if (text[0] == '@' && text[1])
		return EXPORT_NETGROUP;
	if (strncmp(text, "gss/", strlen("gss/")) == 0)
		return EXPORT_GSS;
	if (strpbrk(text, WILDCARDS))
		return EXPORT_WILDCARD;
	if (strchr(text, '/'))
		return EXPORT_SUBNET;
	return parse_address(text, strlen(text), addr) ? EXPORT_ADDRESS : EXPORT_NAME;
}

enum draft_state client_parse(struct draft *draft, const char *text, struct export_entry *entry)
{
	union net_addr addr;
	bool good = true;

	if (strlen(text) > EXPORT_MAX_CLIENT) {
		draft_error(draft, entry_origin(entry),
			    "a client is longer than %d bytes; shorten it", EXPORT_MAX_CLIENT);
		return DRAFT_REFUSED;
	}
	entry->client = draft_keep(draft, text);
	entry->kind = classify(text, &addr);

	switch (entry->kind) {
	case EXPORT_ADDRESS:
		entry->network = network_of_host(&addr);
		break;
	case EXPORT_NAME:
		good = take_name(draft, entry);
		break;
	case EXPORT_SUBNET:
		if (check_characters(draft, entry, NAME_MARKS ":/"))
			return take_subnet(draft, entry);
		return DRAFT_REFUSED;
	case EXPORT_WILDCARD:
		good = check_characters(draft, entry, WILDCARD_MARKS);
		if (good)
			warn_of_address_pattern(draft, entry);
		break;
	case EXPORT_NETGROUP:
		good = check_characters(draft, entry, NAME_MARKS "@+");
		break;
	case EXPORT_GSS:
		good = check_characters(draft, entry, "/");
		if (good)
			draft_warn(
				draft, entry_origin(entry),
				"%s admits nobody; name the clients, and give the flavor with sec=",
				text);
		break;
	case EXPORT_ANYONE:
		break;
	}
	return good ? DRAFT_GOOD : DRAFT_REFUSED;
}

bool client_plausible(const char *word)
{
	struct export_network network;

	return strchr(word, '(') || !strchr(word, '/') || parse_subnet(word, &network);
}
