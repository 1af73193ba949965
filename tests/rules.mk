# The programs that the tests and benchmarks inspect. Each tests/targets/NAME.c or NAME.cc becomes
# $(BUILD)/targets/NAME, and libNAME.c a shared library. A test that needs other flags compiles its own.
TARGET_FLAGS := -O2 -g -D_GNU_SOURCE -pthread -fno-builtin -fno-optimize-sibling-calls \
	-Wall -Wextra -Wno-unknown-warning-option -Wno-use-after-free $(WERROR)
TARGET_LIBRARIES := -ldl -lutil # part of libc since glibc 2.34
X86_TARGETS := tests/targets/stepper.c tests/targets/stale.c # they step themselves with the trap flag
ARM_TARGETS := tests/targets/computes.c
TARGET_SOURCES := $(filter-out $(if $(filter aarch64-%,$(shell $(CC) -dumpmachine)),$(X86_TARGETS),$(ARM_TARGETS)), \
	$(wildcard tests/targets/*.c tests/targets/*.cc))
TARGET_NAMES := $(basename $(notdir $(TARGET_SOURCES)))
TARGETS := $(addprefix $(BUILD)/targets/,$(filter-out lib%,$(TARGET_NAMES)) $(addsuffix .so,$(filter lib%,$(TARGET_NAMES))))
TEST_PRODUCTS += $(TARGETS)

.PHONY: targets
targets: $(TARGETS)

$(BUILD)/targets/%: tests/targets/%.c tests/targets/target.h
	@mkdir -p $(@D)
	$(CC) $(TARGET_FLAGS) -o $@ $< $(TARGET_LIBRARIES)

$(BUILD)/targets/%: tests/targets/%.cc tests/targets/target.h
	@mkdir -p $(@D)
	$(CXX) -std=gnu++17 $(TARGET_FLAGS) -o $@ $< $(TARGET_LIBRARIES)

$(BUILD)/targets/%.so: tests/targets/%.c
	@mkdir -p $(@D)
	$(CC) $(TARGET_FLAGS) -shared -fPIC -o $@ $<
