ifeq ($(ARCH),aarch64)
# Without later extensions an acquiring load is `ldar`, which also waits for earlier releasing stores.
# x18 may hold a shadow call stack.
FREESTANDING_ARCH_FLAGS := -march=armv8-a -mgeneral-regs-only -mbranch-protection=none -ffixed-x18
# A library that is linked against no other cannot call libgcc for its atomic operations.
BARE_ARCH_FLAGS := -mno-outline-atomics
PAGE_BYTES_MAX := 65536
endif
