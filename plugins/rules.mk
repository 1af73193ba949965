# Each plugins/NAME/script_reader.c runs inside the target, like the agent, and its plugin.c embeds it.
READERS := $(wildcard plugins/*/script_reader.c)
SEPARATE += $(READERS)

$(BUILD)/obj/plugins/%/script_reader.o: plugins/%/script_reader.c
	@mkdir -p $(@D)
	$(CC) $(FREESTANDING) -iquote plugins -MMD -MP -c -o $@ $<

$(BUILD)/%-reader.bin: src/agent/stacks/reader.ld $(BUILD)/obj/plugins/%/script_reader.o
	$(LD) -pie --no-dynamic-linker -z text -e 0 --defsym PAGE_BYTES_MAX=$(PAGE_BYTES_MAX) -T $^ -o $(@:.bin=.elf)
	$(OBJCOPY) -O binary -j .text $(@:.bin=.elf) $@

$(foreach name,$(READERS:plugins/%/script_reader.c=%), \
	$(eval $(BUILD)/obj/plugins/$(name)/plugin.o: $(BUILD)/$(name)-reader.bin))

# What is shipped must lack nothing.
.PHONY: every-plugin
every-plugin:
	@test -n '$(JDK_HEADERS)' && test -n '$(MONO_LIBRARY_OBJECTS)' || \
		{ echo "The JVM's or Mono's headers are missing: run scripts/setup build." >&2; exit 1; }
