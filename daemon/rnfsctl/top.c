/* `rnfsctl top [--by KEYS] [SECONDS [COUNT]]`: asks for one sample after another. */
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "daemon/rnfsctl/client.h"
#include "rpc/util/log.h"

#define CLEAR_SCREEN "\033[H\033[J"

/* Keeps the heading and the busiest rows from scrolling away. */
static void fit_to_screen(json_t *reply)
{
	const char *text = json_string_value(json_object_get(reply, "text")), *end = text;
	struct winsize screen;

	if (!text)
		return;
	fputs(CLEAR_SCREEN, stdout);
	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &screen) || screen.ws_row < 2)
		return;
	for (unsigned int line = 1; line < screen.ws_row && strchr(end, '\n'); line++)
		end = strchr(end, '\n') + 1;
	json_object_set_new(reply, "text", json_stringn(text, end - text));
}

/* Takes --by out of the words, and returns its value. */
static char *take_keys(int *argc, char **argv)
{
	char *keys = "client,export";
	int kept = 1;

	for (int i = 1; i < *argc; i++) {
		if (strcmp(argv[i], "--by") == 0)
			keys = i + 1 < *argc ? argv[++i] : "";
		else if (strncmp(argv[i], "--by=", strlen("--by=")) == 0)
			keys = argv[i] + strlen("--by=");
		else
			argv[kept++] = argv[i];
	}
	*argc = kept;
	return keys;
}

int top_main(const char *path, int argc, char **argv, bool json)
{
	char *keys = take_keys(&argc, argv);
	char *words[] = { argv[0], argc > 1 ? argv[1] : "1", keys };
	bool live = argc < 3 && !json && isatty(STDOUT_FILENO);
	int status = EXIT_SUCCESS;
	char *end = "";
	long samples = argc < 3 ? 1 : strtol(argv[2], &end, 10);

	if (argc > 3) {
		log_error("usage: rnfsctl top [--by KEYS] [SECONDS [COUNT]] [--json]");
		return EXIT_USAGE;
	}
	if (*end || samples < 1) {
		log_error("bad count \"%s\"; give a number of samples, from 1", argv[2]);
		return EXIT_USAGE;
	}
	while (status == EXIT_SUCCESS && (live || samples-- > 0)) {
		json_t *reply = client_call(path, ARRAY_SIZE(words), words);

		if (live)
			fit_to_screen(reply);
		status = client_finish(reply, json);
	}
	return status;
}
