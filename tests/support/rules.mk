# The models of runtimes, and the script readers built as the rest of the program is, sanitizers included.
MODEL_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard tests/support/models/*.c)) \
	$(patsubst plugins/%.c,$(BUILD)/obj/hosted/%.o,$(wildcard plugins/*/script_reader.c))

$(BUILD)/unit/test_runtimes $(BUILD)/unit/test_script_readers $(BUILD)/unit/test_fuzz_inputs $(BUILD)/fuzzer: \
	$(MODEL_OBJECTS)

# All readers define the same three functions, so each gets its language as a prefix.
$(BUILD)/obj/hosted/%/script_reader.o: plugins/%/script_reader.c
	@mkdir -p $(@D)
	$(COMPILE) -fno-strict-aliasing $(foreach name,next describe top_frame_key,-Dscript_$(name)=$*_script_$(name)) \
		-c -o $@ $<
