/* What the tests of delegations share. */
#pragma once

#include <pthread.h>

#include "tests/client/delegation.h"
#include "tests/harness/harness.h"

/* Makes the file locally, opens it, and requires the delegation that goes with @access. */
struct delegation *hold(struct session *session, const char *name, enum v4_share access);

/* As hold(), of a file that is there. */
struct delegation *hold_existing(struct session *session, const char *name, enum v4_share access);

/* What a new client gets that opens the file. It gives back all that it got. */
enum delegation_type offered(const char *name, enum v4_share access);

void assert_not_called_back(const struct delegation *held);

/* A local process's work on one file, which may have to wait. */
struct local_job {
	int (*run)(const char *name);
	const char *name;
	pthread_t thread;
	atomic_bool done;
	int result;
};

struct local_job *local_job_start(int (*run)(const char *name), const char *name);
int local_job_finish(struct local_job *job);

/* A job that opens the file for writing, and gives 0 or an errno. */
int open_for_writing(const char *name);
