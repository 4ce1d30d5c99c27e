#include "tests/faults/rig.h"

#include <stdio.h>

static void run(void (*test)(const struct actor *actor), struct actor actor)
{
	test(&actor);
	must(chdir(server_path(server, "export").s));
}

void rig_each_version(void (*test)(const struct actor *actor))
{
	run(test, (struct actor){ connect_another(), NULL });
	for (uint32_t minor = 0; minor <= 2 && server->transport != TRANSPORT_UDP; minor += 2) {
		struct session *session = log_in(minor);

		printf("# on NFSv4.%u\n", minor);
		run(test, (struct actor){ session->client, session });
	}
}

struct text rig_mount_point(void)
{
	static unsigned int count;
	struct text dir = text("/run/disk%u", count++);

	local_mkdir(dir.s, 0755);
	return dir;
}

struct fh rig_export(const char *dir)
{
	struct client *mounter = connect_with(server_mount_options(server_nfs_options(server)));
	struct fh top;

	must(chmod(dir, 0777));
	must(chdir(dir));
	use_exports(text("$D/export *(rw,no_root_squash)\n%s *(rw,no_root_squash)\n", dir).s);
	assert_ok(mnt_mount(mounter, dir, &top, NULL));
	return top;
}

struct call *rig_put_mkdir(const struct actor *actor, uint32_t slot, const struct fh *dir,
			   const char *name)
{
	struct call *call = call_new(actor->client);

	if (actor->session)
		v4_put_mkdir(v4_put_fh(v4_sequence(call, actor->session, slot, true), dir), name);
	else
		v3_put_sattr(v3_start(call, V3_MKDIR, dir, name), V3_MODE(0755));
	return call;
}

uint32_t rig_get_mkdir(const struct actor *actor, struct call *call)
{
	return actor->session ? v4_first(call, OP_CREATE) : v3_get_created(call, NULL);
}

void rig_fail_next_sync(void)
{
	local_write(FAIL_NEXT_SYNC, bytes_of(""), 0644);
}

void rig_send(struct call *call)
{
	call_send(call);
	assert_true(client_flush(call->client, PATIENCE_MS));
}
