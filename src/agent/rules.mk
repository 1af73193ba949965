# The agent is built with flags of its own, whatever CFLAGS says: it must have no relocations, needs its
# tail calls, and may touch no vector register that agent_entry.S does not save.
FREESTANDING = -std=gnu11 -O2 -g -ffreestanding -fpie -fvisibility=hidden -fno-stack-protector \
	-fno-asynchronous-unwind-tables -fcf-protection=none -fno-strict-aliasing -fno-stack-clash-protection \
	-fno-tree-vectorize -U_FORTIFY_SOURCE $(FREESTANDING_ARCH_FLAGS) $(BARE_ARCH_FLAGS) -iquote src $(WARNINGS)

AGENT_SOURCES := $(wildcard src/agent/*.c src/agent/*/*.c)
AGENT_OBJECTS := $(AGENT_SOURCES:%.c=$(BUILD)/obj/%.o) $(BUILD)/obj/src/arch/$(ARCH)/agent_entry.o
SEPARATE += $(AGENT_SOURCES)

$(BUILD)/obj/src/agent/%.o: src/agent/%.c
	@mkdir -p $(@D)
	$(CC) $(FREESTANDING) -fasynchronous-unwind-tables -MMD -MP -c -o $@ $<

$(BUILD)/obj/%.o: %.S
	@mkdir -p $(@D)
	$(CC) -c -o $@ $<

$(BUILD)/agent.elf: src/agent/agent.ld $(AGENT_OBJECTS)
	$(LD) -pie --no-dynamic-linker --eh-frame-hdr -z text -e 0 --defsym PAGE_BYTES_MAX=$(PAGE_BYTES_MAX) -T $^ -o $@

$(BUILD)/agent.bin: $(BUILD)/agent.elf
	$(OBJCOPY) -O binary -j .text $< $@

$(BUILD)/agent-frames.bin: $(BUILD)/agent.elf
	$(OBJCOPY) -O binary -j .eh_frame_hdr -j .eh_frame $< $@

$(BUILD)/obj/src/unwind/agent_binary.o: $(BUILD)/agent.bin
$(BUILD)/obj/src/unwind/tables.o: $(BUILD)/agent-frames.bin
