# Crashes and disk faults. See docs/durability.md.

# No sanitizer here: any program may have it preloaded.
$(O)/tests/crash/syncs.so: tests/crash/preload/syncs.c tests/crash/syncs.h tests/harness/gate.h
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) -std=gnu11 $(WARNINGS) $(CFLAGS) -shared -fPIC -o $@ $<

test-programs: $(O)/tests/crash/syncs.so

# 50 power cuts of a guest; and on each of two file systems, 200 of a loop device and 200 kills.
.PHONY: crash
crash:
	@scripts/deps build client guest test
	@$(call fetch_kernel,$(SUDO))
	@$(MAKE) -s $(PARALLEL) all $(addprefix $(O)/tests/crash/,syncs.so test_cuts tool_round)
	for fs in ext4 xfs; do \
		$(SUDO) tests/lab/isolate env BUILD=$(O) DISK_FS=$$fs CUTS=200 KILLS=200 $(CRASH_SEED) \
			$(O)/tests/crash/test_cuts || exit; \
	done
	$(SUDO) env BUILD=$(O) DISK_FS=ext4 CUTS=35 CHEAT=1 $(CRASH_SEED) tests/crash/test_power.sh
	$(SUDO) env BUILD=$(O) DISK_FS=xfs CUTS=15 CHEAT=1 $(CRASH_SEED) tests/crash/test_power.sh

CRASH_SEED = $(if $(SEED),SEED=$(SEED))
