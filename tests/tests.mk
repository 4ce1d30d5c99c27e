# Installing packages, trying the server out, and checking it. See docs/testing.md.
# The goals that install packages start before there is a configuration, so they build in sub-makes.

.PHONY: deps run demo lint quick test test-builds check check-full

# What `make run` serves. Anyone may write to this one, since the client's root acts as nobody.
DIR = /var/tmp/rnfsd-share

SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
PARALLEL = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

# make deps FOR='build client guest test bench' installs everything.
FOR = build
deps:
	@scripts/deps $(FOR)

run:
	@scripts/deps build client
	@$(MAKE) -s $(PARALLEL) all
	@$(if $(filter file,$(origin DIR)),[ -d $(DIR) ] || mkdir -m 1777 $(DIR))
	$(SUDO) $(O)/rnfsd '$(DIR)'

# A stale package list names a kernel that the archive no longer has.
fetch_kernel = $(1) tests/lab/kernel >/dev/null || \
	{ $(SUDO) apt-get -qq update; $(1) tests/lab/kernel >/dev/null; }

demo:
	@scripts/deps build client guest
	@$(MAKE) -s $(PARALLEL) all
	@$(call fetch_kernel,)
	tests/lab/vm -t 120 scripts/demo

prepare_other_guests = scripts/deps full && \
	$(SUDO) tests/lab/kernel -N >/dev/null && $(SUDO) tests/lab/siw >/dev/null && \
		$(SUDO) tests/lab/tlshd --prepare

check check-full:
	@scripts/deps build client guest test
	@$(call fetch_kernel,$(SUDO))
	@$(if $(filter check-full,$@),$(prepare_other_guests))
	@$(MAKE) -s $(PARALLEL) test-builds lint
	$(SUDO) tests/run $(if $(filter check-full,$@),-f)

# Most of a test's time is spent waiting, so it runs several to a CPU.
QUICK_PROGRAMS = $(filter $(O)/tests/unit/% $(O)/tests/harness/% $(O)/tests/wire/%,$(TEST_PROGRAMS) $(TEST_NSS_MODULES))
quick:
	@$(MAKE) -s $(PARALLEL) all $(QUICK_PROGRAMS)
	tests/run -q -j$$((3 * $$(nproc))) $(T)

# make test T='mount/test_io VERS=3': the cells of the full matrix that have these words.
test:
	@$(MAKE) -s $(PARALLEL) test-builds
	$(SUDO) tests/run -f $(T)

# 1,000 rounds of contended, blocking locks on each of NFSv3 and NFSv4, between two guests.
.PHONY: soak-locks
soak-locks:
	@$(MAKE) -s $(PARALLEL) test-build-plain
	$(SUDO) tests/run -fv side/full_soak

.PHONY: test-build-plain test-build-asan test-build-tsan
test-builds: test-build-plain test-build-asan test-build-tsan
test-build-plain test-build-asan test-build-tsan: test-build-%: build/config.mk
	@echo 'Building ($*)'
	@$(MAKE) WERROR=1 SAN=$(filter-out plain,$*) all test-programs

# Lint leaves a stamp for each file that passed, and so checks again only what has changed.
sources = $(sort $(shell find daemon nfs rpc xprt tests -name '$(1)'))
SCRIPTS = $(shell grep -rlE '^\#( shellcheck shell=|!/.*sh$$)' .ci debian etc ocf scripts tests)
LINT_CPPFLAGS = $(ALL_CPPFLAGS) $(TEST_CPPFLAGS) -std=gnu11

lint: $(patsubst %,build/lint/%.format,$(call sources,*.[ch])) \
	$(patsubst %,build/lint/%.shell,$(SCRIPTS)) \
	$(patsubst %,build/lint/%.tidy,$(call sources,*.c))
	@tests/lab/layers
	@echo 'Lint found nothing'

ifeq ($(MAKECMDGOALS),lint)
MAKEFLAGS += -j$(shell nproc) --output-sync
endif

build/lint/%.format: % .clang-format
	@mkdir -p $(@D)
	@clang-format --dry-run --Werror $<
	@touch $@

build/lint/%.tidy: % .clang-tidy build/config.mk
	@mkdir -p $(@D)
	@$(CC) $(LINT_CPPFLAGS) -MM -MP -MT $@ -MF $@.d $<
	@clang-tidy --quiet $< -- $(LINT_CPPFLAGS) -fno-caret-diagnostics
	@touch $@

build/lint/%.shell: % $(wildcard tests/*/lib.sh tests/lab/*.sh tests/harness/*.sh)
	@mkdir -p $(@D)
	@shellcheck --external-sources $<
	@touch $@

-include $(shell find build/lint -name '*.d' 2>/dev/null)
