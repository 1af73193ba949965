// What differs in Go's runtime from one processor to another.
#pragma once

#ifdef __aarch64__
#define ARENA_BASE 0
#define CACHE_LINE_PAD 128
#else
#define ARENA_BASE 0xffff800000000000 // the address of arena 0: `arenaBaseOffset`
#define CACHE_LINE_PAD 64             // `cpu.CacheLinePad`; from Go 1.22 one lies before the list of arenas
#endif
