# make [SAN=asan|tsan] [WERROR=1]   build/rnfsd and build/rnfsctl, or build/$(SAN)/...
# A build with a sanitizer also checks the lock order, and that no mutex is held across I/O.
# The targets that install packages, test and measure are in tests/tests.mk.

O := build$(if $(SAN),/$(SAN))

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.PHONY: all clean

# These goals must work before the build's own packages are installed.
UNCONFIGURED_GOALS := clean deps run demo check check-full failover takeover soak bench bench-% \
	test-debian test-arm64 test-container
ifneq ($(filter-out $(UNCONFIGURED_GOALS),$(or $(MAKECMDGOALS),all)),)
include build/config.mk
endif

build/config.mk: configure.ac config.mk.in
	@mkdir -p build
	cp configure.ac build/
	cd build && aclocal && autoconf && ./configure --quiet --srcdir=.. $(CONFIGURE_FLAGS)

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wmissing-prototypes -Wstrict-prototypes -Wvla \
	-Wno-unused-parameter $(if $(WERROR),-Werror)
FLAGS_ := -D_FORTIFY_SOURCE=2 -fstack-protector-strong -flto=auto -fno-plt
FLAGS_asan := -O1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
FLAGS_tsan := -O1 -fsanitize=thread

# -iquote keeps our rpc/ and nfs/ apart from the system's <rpc/...> and <nfs/...>.
ALL_CPPFLAGS = -iquote . -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DRNFSD_VERSION='"$(VERSION)"' \
	-DRNFSD_CHECKED=$(if $(SAN),1,0) $(patsubst -I%,-isystem %,$(DEPS_CFLAGS)) $(CPPFLAGS)
ALL_CFLAGS = -std=gnu11 -pthread $(WARNINGS) $(CFLAGS) $(FLAGS_$(SAN))
LINK = $(CC) $(ALL_CFLAGS) $(LDFLAGS) -Wl,--as-needed -o $@ $^ $(DEPS_LIBS) $(LDLIBS)

objects = $(patsubst %.c,$(O)/obj/%.o,$(1))

CTL_SOURCES := $(wildcard daemon/rnfsctl/*.c)
LIB_SOURCES := $(filter-out daemon/main.c $(CTL_SOURCES), \
	$(sort $(shell find daemon nfs rpc xprt -name '*.c')))

all: $(O)/rnfsd $(O)/rnfsctl

$(O)/librnfsd.a: $(call objects,$(LIB_SOURCES))
	@rm -f $@
	$(AR) qcs $@ $^

$(O)/rnfsd: $(call objects,daemon/main.c) $(O)/librnfsd.a
	$(LINK)

$(O)/rnfsctl: $(call objects,$(CTL_SOURCES)) $(O)/librnfsd.a
	$(LINK)

$(O)/obj/%.o: %.c build/config.mk
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

# A request crosses many small files, which link-time optimisation joins. Tests can do without.
$(O)/obj/tests/%.o: ALL_CFLAGS += -fno-lto

clean:
	rm -rf build

include install.mk
-include $(wildcard tests/*.mk)
-include $(shell find $(O)/obj -name '*.d' 2>/dev/null)
