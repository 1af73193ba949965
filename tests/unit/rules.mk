# These link parts of the agent that are built as the rest of the program is, sanitizers included.
$(BUILD)/unit/test_agent: $(addprefix $(BUILD)/obj/hosted/,counting/blocks.o budget.o stacks/cfi.o)
$(BUILD)/unit/test_peak: $(addprefix $(BUILD)/obj/hosted/,counting/peak.o counting/tally.o)
$(BUILD)/unit/test_sweep: $(addprefix $(BUILD)/obj/hosted/,counting/blocks.o budget.o)
$(BUILD)/unit/test_damaged_runtimes: $(BUILD)/obj/hosted/jvm/script_reader.o

$(BUILD)/obj/hosted/%.o: src/agent/%.c
	@mkdir -p $(@D)
	$(COMPILE) -fno-strict-aliasing -c -o $@ $<
