# The tests that are written in C. `make test-programs` builds, from tests/DIR into $(O)/tests/DIR:
#
#   test_NAME.c   a cmocka program
#   full_NAME.c   one that only `make check-full` runs
#   tool_NAME.c   a program that tests run
#   nss_NAME.c    a name service module, libnss_NAME.so.2
#
# Every other C file, the test client among them, goes into a library that the programs link.

.PHONY: test-programs

TEST_MAINS := $(wildcard tests/*/test_*.c tests/*/full_*.c tests/*/tool_*.c)
TEST_NSS_SOURCES := $(wildcard tests/*/nss_*.c)
TEST_LIB_SOURCES := $(filter-out $(TEST_MAINS) $(TEST_NSS_SOURCES),$(wildcard tests/*/*.c))

TEST_PROGRAMS := $(patsubst %.c,$(O)/%,$(TEST_MAINS))
TEST_NSS_MODULES := $(patsubst %.c,$(O)/%.so.2,$(subst /nss_,/libnss_,$(TEST_NSS_SOURCES)))

test-programs: $(TEST_PROGRAMS) $(TEST_NSS_MODULES)

$(O)/libtests.a: $(call objects,$(TEST_LIB_SOURCES))
	@mkdir -p $(@D) && rm -f $@
	$(AR) qcs $@ $^

$(TEST_PROGRAMS): $(O)/%: $(O)/obj/%.o $(O)/libtests.a $(O)/librnfsd.a
	@mkdir -p $(@D)
	$(LINK) -lcmocka -lfuse3

# No sanitizer here: any program may load a module.
.SECONDEXPANSION:
$(TEST_NSS_MODULES): $(O)/%.so.2: $$(subst /libnss_,/nss_,$$*).c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) -std=gnu11 $(WARNINGS) $(CFLAGS) -shared -fPIC -o $@ $<
