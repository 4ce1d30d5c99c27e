# The programs that run on the fake provider. Its symbols take the place of rdma-core's, so it
# stays out of the library that every test links.

FAKE_PROVIDER_TESTS := test_devices test_faults

$(addprefix $(O)/tests/fabric/,$(FAKE_PROVIDER_TESTS)): \
	$(call objects,$(wildcard tests/fabric/fake/*.c))
