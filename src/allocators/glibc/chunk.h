// One chunk of glibc's heap on a 64-bit processor.
#pragma once

// A chunk is the size of the one before it, valid if that is free; its own size; and the block.
#define CHUNK_HEADER 16UL
#define CHUNK_ALIGN 16UL
#define CHUNK_MIN 32UL
#define CHUNK_FREE_HEADER 48UL // with the links of a large free chunk
#define PREVIOUS_IN_USE 1UL
#define IS_MAPPED 2UL
#define CHUNK_FLAGS 7UL
