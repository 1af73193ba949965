// Compressed parts of an ELF file that libelf leaves to us.
#pragma once

#include "base/vec.h"

#include <libelf.h>

// Memory that an ELF handle points into.
typedef VEC(void *) inflated_buffers;

// The ELF file in the contents of .gnu_debugdata, where Fedora and RHEL keep a stripped file's function
// names. NULL if it is damaged or too large.
Elf *compressed_open_xz(const void *bytes, size_t size, inflated_buffers *buffers);
// Inflates each section that is compressed with zstd, which libelf cannot before 0.189 or if built without
// it. The caller has checked that there is room for their stated sizes.
void compressed_inflate_zstd(Elf *elf, inflated_buffers *buffers);
void inflated_buffers_deinit(inflated_buffers *buffers);
