/*
 * A copy of this program named NAME runs NAME.arm64 under qemu-user. A script could not stand in
 * for it, since the tests start the daemon from a descriptor that is closed on exec.
 */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	char self[PATH_MAX], **words = calloc(argc + 2, sizeof(*words));

	if (words && realpath("/proc/self/exe", self) &&
	    asprintf(&words[1], "%s.arm64", self) > 0) {
		words[0] = "qemu-aarch64";
		for (int i = 1; i < argc; i++)
			words[i + 1] = argv[i];
		execvp(words[0], words);
	}
	perror("qemu-aarch64");
	free(words);
	return EXIT_FAILURE;
}
