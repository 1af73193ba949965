# Only the folder of the processor that the compiler builds for is part of the program.
SEPARATE += $(filter-out src/arch/$(ARCH)/%,$(wildcard src/arch/*/*.c))
