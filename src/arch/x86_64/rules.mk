ifeq ($(ARCH),x86_64)
FREESTANDING_ARCH_FLAGS := -march=x86-64
endif
