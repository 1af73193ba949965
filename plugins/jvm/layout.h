// What the reader of Java frames is told of a HotSpot VM. Offsets have the names of the VM's own members.
#pragma once

#include <stdint.h>

#define ARCHIVE_RANGES 6

struct jvm_facts {
    // Addresses, some of variables that are set only as the VM starts.
    uint64_t get_specific, thread_key, java_thread_vtable;
    uint64_t code_heaps, interpreter, call_stub_return;

    // The archives of shared classes. The agent vouches for no mapping of a file, but the VM keeps these for
    // good.
    struct {
        uint64_t start, bytes;
    } archives[ARCHIVE_RANGES];

    uint16_t anchor, thread_state; // in JavaThread
    uint16_t last_java_sp, last_java_pc, last_java_fp, wrapper_anchor;
    uint16_t stub_buffer, buffer_limit;
    uint16_t array_length, array_data;
    uint16_t heap_low, heap_high, segment_map, log2_segment_size, block_bytes;
    uint16_t blob_name, frame_size;
    // Up to JDK 21 an nmethod holds its tables. In JDK 25 they lie in two blocks apart from it.
    uint16_t is_split, immutable_data, mutable_data;
    uint16_t method, code, pcs, pcs_end, scopes, metadata, orig_pc_offset;
    uint16_t pc_desc_bytes, pc_offset, scope_decode_offset;
    uint16_t const_method, const_method_bytes, constants, flags, code_size, name_index;
    uint16_t pool_bytes, pool_holder, source_file_name_index, class_name;
    uint16_t symbol_length, symbol_body;
    uint16_t excluded_bytes; // from JDK 20, compressed numbers avoid the byte 0
};
