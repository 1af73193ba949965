// The size of a page, which is the kernel's choice.
#pragma once

#include <stddef.h>

#define PAGE_BYTES_MIN 4096UL // on any processor: memory is readable or not in stretches of at least this

size_t page_bytes(void) __attribute__((const));
