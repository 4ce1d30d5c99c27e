# Fuzzing and coverage. See docs/testing.md.

.PHONY: fuzz coverage

# The fuzz targets run the daemon on a thread of their own.
FUZZ_DAEMON := $(O)/obj/tests/fuzz/daemon_main.o

$(FUZZ_DAEMON): daemon/main.c $(call objects,daemon/main.c)
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -Dmain=stage_daemon_main -Wno-missing-prototypes -c -o $@ $<

$(O)/libtests.a: $(FUZZ_DAEMON)

$(O)/tests/fuzz/tool_corpus: private LDFLAGS += -Wl,--wrap=malloc,--wrap=calloc

# SAN=fuzz. Only the server is instrumented, so that the harness's own branches count for nothing.
FLAGS_fuzz = $(FLAGS_asan) $(if $(filter $(O)/obj/tests/%,$@),,-fsanitize=fuzzer-no-link)

ifeq ($(SAN),fuzz)
CC = clang
$(O)/fuzzer: $(call objects,tests/fuzz/fuzzer.c) $(O)/libtests.a $(O)/librnfsd.a
	$(LINK) -fsanitize=fuzzer -lcmocka
endif

# make fuzz [SECONDS=600] [T='nfs4 config'] [KEEP=1]
SECONDS = 600
fuzz:
	@scripts/deps build fuzz
	@$(MAKE) -s $(PARALLEL) SAN=fuzz build/fuzz/fuzzer build/fuzz/tests/fuzz/tool_corpus
	$(SUDO) tests/fuzz/run $(if $(KEEP),-k) $(SECONDS) $(T)

FLAGS_coverage := -O0 --coverage -fprofile-update=atomic

# The host cells of `make check`. Some daemons run as other users, who must be able to add their counts.
coverage:
	@scripts/deps build client test
	@$(MAKE) -s $(PARALLEL) SAN=coverage all test-programs
	@find build/coverage -name '*.gcno' | sed 's/gcno$$/gcda/' | \
		xargs sh -c 'rm -f "$$@" && umask 0 && touch "$$@"' sh
	$(SUDO) env COVERAGE=1 tests/run 'host ' BUILD=build/coverage; \
		status=$$?; tests/lab/coverage build/coverage && exit $$status
