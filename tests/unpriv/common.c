#include "tests/unpriv/common.h"

void close_cached_files(void)
{
	struct buffer exports = local_read(server_path(server, "exports").s);

	use_exports("");
	server_await_stat(server, "cached_files", 0, 0);
	local_write(server_path(server, "exports").s, slice_make(exports.data, exports.len), 0644);
	free(exports.data);
	assert_true(server_reload(server));
}

void restart_as(enum power power, bool without_handles)
{
	struct text state = server_path(server, "state");

	server_stop(server);
	local_run((const char *[]){ "chown", "-R", text("%d", DAEMON_USER).s, state.s, "/run/rnfsd",
				    NULL });
	server->power = power;
	server->without_handles = without_handles;
	start_again();
}

uint32_t patient_getattr(const struct fh *fh, struct v3_attr *attr)
{
	int64_t deadline = clock_ms() + PATIENCE_MS;
	uint32_t status;

	while ((status = v3_getattr(client, fh, attr)) == ST_DELAY && clock_ms() < deadline)
		sleep_ms(10);
	return status;
}

void assert_leads_to(const struct fh *fh, const char *path)
{
	struct v3_attr attr;

	assert_ok(patient_getattr(fh, &attr));
	assert_attr_matches(&attr, path);
}

void assert_stale(const struct fh *fh)
{
	assert_int_equal(patient_getattr(fh, NULL), ST_STALE);
}
