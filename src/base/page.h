// The size of a page, which is the kernel's choice.
#pragma once

#include <stddef.h>

#define PAGE_BYTES_MIN 4096UL // on any processor: memory is readable or not in stretches of at least this

size_t page_bytes(void) __attribute__((const));

// A transparent huge page covers what one page of a page table does: 2 MiB, or 32 MiB with pages of 16 KiB.
size_t huge_page_bytes(void) __attribute__((const));
