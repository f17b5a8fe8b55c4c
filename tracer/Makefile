# Builds $(BUILD)/bin/jsirun and $(BUILD)/lib/libgvarp*.so, with nothing but a C compiler.
#   WERROR=1                             warnings are errors
#   SANITIZE=address,undefined | thread  jsirun then preloads the sanitizer's runtime too (GCC)
BUILD ?= build
CFLAGS ?= -O2 -g
UNWINDER ?= -lgcc_eh
VERSION ?= $(or $(shell sed -n 's/^VERSION = "\(.*\)"/\1/p' ../gvarp/version.py 2>/dev/null),unknown)

COMPILE := -std=gnu11 -D_GNU_SOURCE -Wall -Wextra -fPIC -fvisibility=hidden -fno-semantic-interposition -fasynchronous-unwind-tables -pthread \
           -I../gvarp/trace -I../gvarp -I. -MMD -MP $(if $(filter 1,$(WERROR)),-Werror)
# Before glibc 2.34, threads and dlopen are separate parts of libc.
LINK := -pthread -Wl,--as-needed -ldl

ifdef SANITIZE
SANITIZER := -fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer
RUNTIME := $(if $(findstring address,$(SANITIZE)),libasan.so,$(if $(findstring thread,$(SANITIZE)),libtsan.so))
COMPILE += $(SANITIZER) $(if $(RUNTIME),-DGV_SANITIZER_RUNTIME='"$(shell $(CC) -print-file-name=$(RUNTIME))"')
LINK += $(SANITIZER)
endif

LIBRARY_SOURCES := $(filter-out launcher/% plugins/%,$(wildcard */*.c))
LAUNCHER_SOURCES := $(wildcard launcher/*.c) cuda/search.c device/json.c device/parameter_file.c stacks/snapshot.c \
    $(patsubst %,core/%.c,chunk clock counters crc descriptor identity launchers papi room scheduler secrets text unwind)
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

PLUGINS := $(patsubst plugins/%.c,$(BUILD)/lib/libgvarp-%.so,$(wildcard plugins/*.c))

all: $(BUILD)/bin/jsirun $(BUILD)/lib/libgvarp.so $(PLUGINS)

# -z now: no symbol is looked up in the middle of a timed call or a signal handler. stacks/unwinding.c explains --wrap and the unwinder.
$(BUILD)/lib/libgvarp.so: $(call objects,$(LIBRARY_SOURCES))
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-z,now,-z,nodelete,--wrap=abort -o $@ $^ $(UNWINDER) $(LINK)

$(PLUGINS): $(BUILD)/lib/libgvarp-%.so: $(BUILD)/obj/plugins/%.o
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -o $@ $^ $(LINK)

$(BUILD)/bin/jsirun: $(call objects,$(LAUNCHER_SOURCES))
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LINK)

$(BUILD)/obj/launcher/options.o: COMPILE += -DGV_VERSION='"$(strip $(VERSION))"'
$(BUILD)/obj/launcher/options.o: $(wildcard ../gvarp/version.py)

$(BUILD)/obj/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(CC) $(COMPILE) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

clean:
	rm -rf $(BUILD)/obj $(BUILD)/bin/jsirun $(BUILD)/lib/libgvarp.so $(PLUGINS)

.PHONY: all clean
-include $(wildcard $(BUILD)/obj/*/*.d)
