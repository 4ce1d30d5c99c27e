/*
 * tool_probe MOUNTPOINT OPTIONS <STEPS
 *
 * Does what each line of its input says through the kernel's NFS client, and prints the line with
 * its outcome. "mount ADDRESS PATH" replaces the previous mount, and other paths are relative to
 * it.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rpc/util/base.h"
#include "tests/mount/tool.h"

enum {
	STEP_LIMIT_S = 40, /* A client that is told to retry would otherwise wait for ever. */
};

static const char *mountpoint, *options;
static bool mounted;

static void unmount(void)
{
	tool_must(chdir("/"), "/");
	if (mounted)
		tool_must(umount2(mountpoint, MNT_DETACH), mountpoint);
	mounted = false;
}

/* Each step returns a negative number and sets errno if it fails. */
static int step_mount(const char *address, const char *path)
{
	char source[PATH_MAX], data[PATH_MAX];

	unmount();
	snprintf(source, sizeof(source), "%s:%s", address, path);
	snprintf(data, sizeof(data), "%s,addr=%s", options, address);
	mounted = mount(source, mountpoint, "nfs", 0, data) == 0;
	return mounted ? chdir(mountpoint) : -1;
}

static int step_list(const char *path, const char *unused)
{
	struct dirent **names;
	int count = scandir(path, &names, NULL, alphasort);

	for (int i = 0; i < count; i++) {
		if (names[i]->d_name[0] != '.')
			printf("%s ", names[i]->d_name);
		free(names[i]);
	}
	if (count >= 0)
		free(names);
	return count;
}

static int step_mode(const char *path, const char *unused)
{
	struct stat st;

	return lstat(path, &st) ?: printf("%o ", st.st_mode);
}

/* Whether the client takes two paths for one file system. */
static int step_device(const char *first, const char *second)
{
	struct stat a, b;

	if (stat(first, &a) || stat(second, &b))
		return -1;
	return printf("%s ", a.st_dev == b.st_dev ? "same" : "different");
}

static int step_access(const char *path, const char *unused)
{
	if (access(path, F_OK))
		return -1;
	return printf("%c%c%c ", access(path, R_OK) ? '-' : 'r', access(path, W_OK) ? '-' : 'w',
		      access(path, X_OK) ? '-' : 'x');
}

static int step_read(const char *path, const char *unused)
{
	int fd = open(path, O_RDONLY | O_NONBLOCK);
	char text[NAME_MAX] = "";
	ssize_t len = fd < 0 ? -1 : read(fd, text, sizeof(text) - 1);

	if (len < 0)
		return -1;
	printf("%.*s ", (int)strcspn(text, "\n"), text);
	return close(fd);
}

/* Opening for reading too lets a FIFO do without a partner. */
static int step_write(const char *path, const char *unused)
{
	int fd = open(path, O_RDWR | O_APPEND);

	return fd < 0 || write(fd, "\n", 1) < 0 ? -1 : close(fd);
}

/* Makes a file in the directory @path, shows its owner, and removes it. */
static int step_create(const char *path, const char *unused)
{
	char name[PATH_MAX];
	struct stat st;

	snprintf(name, sizeof(name), "%s/new", path);
	if (mknod(name, S_IFREG | 0644, 0) || stat(name, &st))
		return -1;
	printf("uid %u ", st.st_uid);
	return unlink(name);
}

static int step_link(const char *from, const char *to)
{
	return link(from, to) ?: unlink(to);
}

static int step_rename(const char *from, const char *to)
{
	return rename(from, to) ?: rename(to, from);
}

static int step_run(const char *path, const char *unused)
{
	char *argv[] = { (char *)path, NULL };
	int status;
	pid_t pid;

	errno = posix_spawn(&pid, path, NULL, NULL, argv, environ);
	if (errno || waitpid(pid, &status, 0) < 0)
		return -1;
	return printf("status %d ", status);
}

static const struct {
	const char *name;
	int (*run)(const char *first, const char *second);
} steps[] = {
	{ "mount", step_mount },   { "list", step_list },     { "mode", step_mode },
	{ "device", step_device }, { "access", step_access }, { "read", step_read },
	{ "write", step_write },   { "create", step_create }, { "link", step_link },
	{ "rename", step_rename }, { "run", step_run },
};

static void take_step(char *line)
{
	const char *name = strsep(&line, " "), *first = strsep(&line, " ");
	size_t i = 0;

	while (i < ARRAY_SIZE(steps) && strcmp(steps[i].name, name) != 0)
		i++;
	if (i == ARRAY_SIZE(steps) || !first)
		errx(2, "no such step: %s", name);
	if (!mounted && steps[i].run != step_mount)
		puts("not mounted");
	else
		puts(steps[i].run(first, line) < 0 ? strerrorname_np(errno) : "ok");
}

int main(int argc, char **argv)
{
	char line[PATH_MAX];

	if (argc != 3)
		errx(2, "usage: tool_probe MOUNTPOINT OPTIONS <STEPS");
	mountpoint = argv[1];
	options = argv[2];
	while (fgets(line, sizeof(line), stdin)) {
		line[strcspn(line, "\n")] = '\0';
		if (!line[0] || line[0] == '#')
			continue;
		printf("%s: ", line);
		fflush(stdout);
		alarm(STEP_LIMIT_S);
		take_step(line);
	}
	unmount();
	return 0;
}
