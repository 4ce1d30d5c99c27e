#include "tests/harness/world.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include "tests/harness/harness.h"

enum {
	MAX_MOUNTS = 4,
};

static struct {
	struct text dir;
	pid_t helper;
} mounts[MAX_MOUNTS];
static size_t nmounts;

const char *host_address(enum host host)
{
	static const char *const addresses[][HOSTS] = {
		{ "127.0.0.11", "127.0.0.12", "127.0.0.13", "127.0.0.14" },
		{ "192.0.2.11", "192.0.2.12", "192.0.2.13", "192.0.2.14" },
	};

	return addresses[server->transport == TRANSPORT_RDMA][host];
}

static void overlay_etc(void)
{
	must(unshare(CLONE_NEWNS));
	must(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	must(mount("run", "/run", "tmpfs", 0, "mode=755"));
	local_mkdir("/run/etc", 0755);
	local_mkdir("/run/etc-work", 0755);
	must(mount("etc", "/etc", "overlay", 0,
		   "lowerdir=/etc,upperdir=/run/etc,workdir=/run/etc-work"));
}

static void write_etc(const char *name, const char *content)
{
	struct text path = text("/etc/%s", name);

	unlink(path.s); /* it may be a link that leads out of the overlay */
	local_write(path.s, bytes_of(content), 0644);
}

static void write_names(void)
{
	struct text groups = text("root:x:0:\nalice:x:%d:\nbob:x:%d:\ncarol:x:%d:\nnogroup:x:%d:\n",
				  ALICE, BOB, CAROL, NOBODY);

	for (int i = 0; i < CAROLS_GROUPS; i++)
		groups = text("%steam%d:x:%d:carol\n", groups.s, i, FIRST_GROUP + i);
	write_etc("group", groups.s);
	write_etc("passwd", text("root:x:0:0:::\nalice:x:%d:%d:::\nbob:x:%d:%d:::\n"
				 "carol:x:%d:%d:::\nnobody:x:%d:%d:::\n",
				 ALICE, ALICE, BOB, BOB, CAROL, CAROL, NOBODY, NOBODY)
				    .s);
	write_etc("hosts", text("127.0.0.1 localhost\n%s alpha.lab.test\n%s beta.lab.test\n"
				"%s gamma.other.test\n",
				host_address(ALPHA), host_address(BETA), host_address(GAMMA))
				   .s);
	write_etc("netgroup", "trusted (alpha.lab.test,,)\n");
	write_etc("nsswitch.conf",
		  "passwd: gate files\ngroup: gate files\nhosts: gate files\nnetgroup: files\n");
	write_etc("idmapd.conf", "[General]\nDomain = lab.test\n");
}

void world_enter(void)
{
	overlay_etc();
	write_names();
	must(setenv("LD_LIBRARY_PATH", text("%s/tests/harness", server->build).s, 1));
	for (enum host host = 0; host < HOSTS && server->transport == TRANSPORT_RDMA; host++)
		local_run((const char *[]){ "ip", "address", "replace",
					    text("%s/24", host_address(host)).s, "dev", "dummy0",
					    NULL });
}

void gate_shut(const char *gate)
{
	local_write(gate, bytes_of(""), 0666);
}

void gate_open(const char *gate)
{
	unlink(gate);
}

size_t gate_waiters(const char *gate)
{
	return local_stat(gate).st_size;
}

void gate_await_waiter(const char *gate)
{
	for (int64_t deadline = clock_ms() + PATIENCE_MS; !gate_waiters(gate); sleep_ms(10))
		expect(clock_ms() < deadline, "nobody came to %s", gate);
}

static void start_gatefs(const char *dir, pid_t *helper)
{
	struct text tool = text("%s/tests/harness/tool_gatefs", server->build);
	int64_t deadline = clock_ms() + PATIENCE_MS;

	if (!local_exists("/dev/fuse"))
		local_run((const char *[]){ "modprobe", "fuse", NULL });
	*helper = local_start((const char *[]){ tool.s, dir, NULL });
	for (; !local_exists(text("%s/file", dir).s); sleep_ms(10))
		expect(clock_ms() < deadline, "the FUSE file system does not come up");
}

void mount_here(const char *type, const char *dir, const char *options)
{
	typeof(mounts[0]) *entry = &mounts[nmounts];

	expect(nmounts++ < MAX_MOUNTS, "too many mounts");
	entry->dir = server_path(server, text("export/%s", dir).s);
	entry->helper = 0;
	local_mkdir(dir, 0755);
	if (strcmp(type, "gatefs") == 0)
		start_gatefs(entry->dir.s, &entry->helper);
	else
		must(mount(type, dir, type, 0, options));
}

void world_reset(void)
{
	gate_open(GATE_NAMES);
	gate_open(GATE_FUSE);
	gate_open(GATE_OPEN);
	gate_open(GATE_SYNC);
	while (nmounts) {
		pid_t helper = mounts[--nmounts].helper;

		umount2(mounts[nmounts].dir.s, MNT_DETACH);
		if (helper && kill(helper, SIGKILL) == 0)
			waitpid(helper, NULL, 0);
	}
}
