# Upgrades. See docs/upgrade.md.

# No sanitizer here, and none of the library's checked variants of the functions that it replaces.
$(O)/tests/upgrade/steps.so: tests/upgrade/preload/steps.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) -std=gnu11 $(WARNINGS) $(CFLAGS) -U_FORTIFY_SOURCE -shared -fPIC -o $@ $<

test-programs: $(O)/tests/upgrade/steps.so

# 100 upgrades under the kernel's client, and the pause with a crowd. FSX=PROGRAM adds that load.
.PHONY: upgrades
upgrades:
	@scripts/deps build client guest test
	@$(call fetch_kernel,$(SUDO))
	@$(MAKE) -s $(PARALLEL) all $(addprefix $(O)/tests/upgrade/,test_load tool_busy)
	$(SUDO) tests/lab/isolate env BUILD=$(O) UPGRADES=100 CROWD=1000 $(O)/tests/upgrade/test_load
	$(SUDO) tests/lab/vm -c 2 -t 1800 tests/lab/isolate -N \
		env BUILD=$(O) UPGRADES=100 FSX='$(FSX)' tests/upgrade/full_mounted.sh
