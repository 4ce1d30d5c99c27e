/* A source of hosts that knows "remote" as 127.0.0.2, and is unavailable while /run/outage exists.
 */
#include <arpa/inet.h>
#include <netdb.h>
#include <nss.h>
#include <string.h>
#include <unistd.h>

NSS_DECLARE_MODULE_FUNCTIONS(outage)

static char name[] = "remote";
static char address[] = { 127, 0, 0, 2 };

static enum nss_status answer(int known, struct hostent *host, int *host_err)
{
	static char *aliases[] = { NULL }, *addresses[] = { address, NULL };

	if (access("/run/outage", F_OK) == 0) {
		*host_err = NO_RECOVERY;
		return NSS_STATUS_UNAVAIL;
	}
	if (!known) {
		*host_err = HOST_NOT_FOUND;
		return NSS_STATUS_NOTFOUND;
	}
	*host = (struct hostent){ name, aliases, AF_INET, sizeof(address), addresses };
	return NSS_STATUS_SUCCESS;
}

enum nss_status _nss_outage_gethostbyname2_r(const char *asked, int family, struct hostent *host,
					     char *buffer, size_t size, int *err, int *host_err)
{
	return answer(family == AF_INET && strcmp(asked, name) == 0, host, host_err);
}

enum nss_status _nss_outage_gethostbyaddr_r(const void *asked, socklen_t len, int family,
					    struct hostent *host, char *buffer, size_t size,
					    int *err, int *host_err)
{
	return answer(len == sizeof(address) && memcmp(asked, address, len) == 0, host, host_err);
}
