# The programs that run on the fake provider. Its symbols take the place of rdma-core's, so it
# stays out of the library that every test links.

FAKE_PROVIDER_TESTS := test_chaos test_devices test_faults test_providers

$(addprefix $(O)/tests/fabric/,$(FAKE_PROVIDER_TESTS)) $(O)/tests/fuzz/tool_corpus $(O)/fuzzer: \
	$(call objects,$(wildcard tests/fabric/fake/*.c))

$(O)/tests/fabric/test_faults: private LDFLAGS += -Wl,--wrap=malloc,--wrap=calloc
