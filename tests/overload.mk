# make overload [OPEN_FILES=100000]: the figures of docs/limits.md.

OPEN_FILES = 100000
OVERLOAD_PROGRAMS := $(addprefix $(O)/tests/overload/,test_crowds full_directory test_opens test_slow_peers)

.PHONY: overload
overload: all $(O)/tests/harness/libnss_gate.so.2 $(OVERLOAD_PROGRAMS)
	@for program in $(OVERLOAD_PROGRAMS); do \
		$(SUDO) tests/lab/isolate env BUILD=$(O) OPEN_FILES=$(OPEN_FILES) SLOW_PEERS=600 \
			$$program || exit; \
	done
