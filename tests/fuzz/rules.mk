# `make fuzz` runs each harness for FUZZ_SECONDS, or ONLY those named. test_fuzz_inputs replays their inputs.
FUZZ_SECONDS ?= 60
FUZZ_CC ?= clang
FUZZ_FLAGS = $(SANITIZE) -fsanitize=fuzzer-no-link -DMANY_UNITS=31 -DFEW_UNITS=13
HARNESS_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(filter-out %/main.c,$(wildcard tests/fuzz/*.c))) \
	$(BUILD)/obj/hosted/stacks/cfi.o
HARNESS_USERS := $(BUILD)/fuzzer $(BUILD)/unit/test_fuzz_inputs

$(HARNESS_USERS): $(HARNESS_OBJECTS)
$(HARNESS_USERS): LIBS += -Wl,--wrap=transfer_send,--wrap=transfer_receive

$(BUILD)/fuzzer: $(BUILD)/obj/tests/fuzz/main.o
	$(CC) $(CFLAGS) -fsanitize=fuzzer $(LDFLAGS) -o $@ $^ $(LIBS)

.PHONY: fuzz
fuzz: ## run each fuzz harness for FUZZ_SECONDS
	$(MAKE) BUILD=$(BUILD)/fuzz CC=$(FUZZ_CC) CFLAGS='$(FUZZ_FLAGS)' $(BUILD)/fuzz/fuzzer
	scripts/fuzz $(BUILD)/fuzz $(FUZZ_SECONDS) $(ONLY)
