/* What the tests of faults add to the wire suite's harness. */
#pragma once

#include "tests/crash/actor.h"
#include "tests/crash/syncs.h"
#include "tests/harness/harness.h"

/* As WIRE_MAIN, with the daemon's syncs open to meddling. */
#define FAULTS_MAIN(tests)                                           \
	int main(int argc, char **argv)                              \
	{                                                            \
		syncs_preload();                                     \
		return wire_main(tests, ARRAY_SIZE(tests), argv[1]); \
	}

/* Runs @test for NFSv3 and, where the transport has them, for NFSv4.0 and NFSv4.2. */
void rig_each_version(void (*test)(const struct actor *actor));

static inline bool rig_has_4_2(const struct actor *actor)
{
	return actor->session && actor->session->minor == 2;
}

/* A new place to mount something. It is under /run, and so goes when the program does. */
struct text rig_mount_point(void);

/* Exports @dir besides the usual directory, moves into it, and returns its handle. */
struct fh rig_export(const char *dir);

/* A new call: a MKDIR whose reply is to be kept. Any @slot below V4_SLOTS. */
struct call *rig_put_mkdir(const struct actor *actor, uint32_t slot, const struct fh *dir,
			   const char *name);
uint32_t rig_get_mkdir(const struct actor *actor, struct call *call);

void rig_fail_next_sync(void);

/* Sends the call, and does not wait for its reply. */
void rig_send(struct call *call);

#define AWAIT(condition)                                                              \
	for (int64_t deadline = clock_ms() + PATIENCE_MS; !(condition); sleep_ms(20)) \
	expect(clock_ms() < deadline, "still not so: %s", #condition)
