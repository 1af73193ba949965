# The library that runs inside Mono needs Mono's headers. Without them the plugin is left out,
# but for what `trim` and `rss` need.
MONO_LIBRARY_SOURCES := $(wildcard plugins/mono/library/*.c)
SEPARATE += $(MONO_LIBRARY_SOURCES)

ifeq ($(shell $(PKG_CONFIG) --atleast-version=5.10 mono-2 && echo found),)
$(warning Leaving out the Mono plugin: its headers are missing (libmono-2.0-dev).)
SEPARATE += $(filter-out %/gate.c %/plugin.c %/runtime.c %/spaces.c,$(wildcard plugins/mono/*.c plugins/mono/graph/*.c))
else
PROJECT_FLAGS += -DHAVE_MONO_LIBRARY
PACKAGE_FLAGS += $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags-only-I mono-2))
MONO_LIBRARY_OBJECTS := $(MONO_LIBRARY_SOURCES:%.c=$(BUILD)/obj/%.o)

# Whatever CFLAGS says: it is linked against no C library, so that its symbols have no versions and bind to
# whichever one the target has. Mono's are weak, as a script that starts Mono loads the library too, and so are
# those that were in libpthread or libdl before glibc 2.34.
$(BUILD)/obj/plugins/mono/library/%.o: plugins/mono/library/%.c
	@mkdir -p $(@D)
	$(CC) $(PROJECT_FLAGS) $(PACKAGE_FLAGS) -O2 -fPIC -fvisibility=hidden -fno-stack-protector -U_FORTIFY_SOURCE \
		$(BARE_ARCH_FLAGS) -MMD -MP -c -o $@ $<
	$(OBJCOPY) --wildcard --weaken-symbol='mono_*' --weaken-symbol='pthread_*' --weaken-symbol=dladdr $@

$(BUILD)/mono.so: $(MONO_LIBRARY_OBJECTS)
	$(CC) -shared -s -nostdlib -Wl,--build-id,-z,nodelete,-z,noexecstack -o $@ $^

$(BUILD)/obj/plugins/mono/connection.o: $(BUILD)/mono.so
endif
