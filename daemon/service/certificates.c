#include "daemon/service/certificates.h"

#include "daemon/service/live_settings.h"
#include "daemon/service/service.h"

static struct tls_config *prepared;

static bool prepare(const struct settings *fresh, const struct reporter *reporter)
{
	return tls_config_load(&fresh->tls, &prepared, reporter);
}

static void commit(const struct settings *fresh)
{
	tls_config_install(prepared);
}

static void discard(void)
{
	tls_config_put(prepared);
}

bool certificates_start(const struct reporter *reporter)
{
	static struct reload_hook hook = {
		.settings = "tls_*",
		.prepare = prepare,
		.commit = commit,
		.discard = discard,
	};

	if (!prepare(&service_settings, reporter))
		return false;
	commit(&service_settings);
	service_on_reload(&hook);
	return true;
}
