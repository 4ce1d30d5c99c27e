#include "tests/wire/delegated.h"

#include <fcntl.h>
#include <unistd.h>

struct delegation *hold_existing(struct session *session, const char *name, enum v4_share access)
{
	struct delegation *held = test_memory(sizeof(*held));

	held->file.access = access;
	assert_ok(v4_open_delegated(session, handle4(session, ""), name, held));
	assert_int_equal(held->type, access == SHARE_READ ? READ_DELEGATION : WRITE_DELEGATION);
	return held;
}

struct delegation *hold(struct session *session, const char *name, enum v4_share access)
{
	local_write(name, TEXT, 0666);
	return hold_existing(session, name, access);
}

enum delegation_type offered(const char *name, enum v4_share access)
{
	struct session *session = log_in(2);
	struct delegation held = { .file.access = access };

	assert_ok(v4_open_delegated(session, handle4(session, ""), name, &held));
	assert_ok(v4_close(&held.file));
	if (held.type)
		assert_ok(v4_return_delegation(&held));
	return held.type;
}

void assert_not_called_back(const struct delegation *held)
{
	assert_null(client_receive_callback(held->file.session->client, SILENCE_MS));
}

static void *run_job(void *arg)
{
	struct local_job *job = arg;

	job->result = job->run(job->name);
	job->done = true;
	return NULL;
}

struct local_job *local_job_start(int (*run)(const char *name), const char *name)
{
	struct local_job *job = test_memory(sizeof(*job));

	job->run = run;
	job->name = name;
	assert_int_equal(pthread_create(&job->thread, NULL, run_job, job), 0);
	return job;
}

int local_job_finish(struct local_job *job)
{
	assert_int_equal(pthread_join(job->thread, NULL), 0);
	return job->result;
}

int open_for_writing(const char *name)
{
	int fd = open(name, O_WRONLY | O_CLOEXEC);

	return fd < 0 ? errno : close(fd);
}
