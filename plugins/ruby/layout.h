// Where Ruby keeps things. The reader shares this header.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define USER_FLAG(n) (1U << (12 + (n)))

// What changes between versions; doc/architecture.md says where each is defined.
struct ruby_layout {
    uint16_t version; // 31 for 3.1
    uint16_t thread_context, frame_bytes;
    uint16_t native_id; // its pthread_t: in a thread, and from 3.2 in its native thread
    uint16_t page_first_slot, heap_flags;
    uint16_t thread_name, thread_vm;
    uint16_t context_blocked_interrupts, context_fiber, context_thread, context_locals, context_storage,
        context_machine;
    uint16_t body_locals, body_local_count;
    uint8_t shape_bytes, complex_shape; // before 4.0, the shape of an object whose variables are in a table
    uint8_t nil, undefined;
    uint32_t page_bytes;
    uint32_t singleton_flag, shared_flag, struct_embedded_flags;
    bool embeds_tables; // a Hash holds its table in its slot
    bool has_transient_heap;
    bool leaves_lag; // an instruction that calls no method moves the pc on only when it has run
};

// What does not.
enum {
    OBJECT_CLASS = 8,
    STRING_LENGTH = 16,
    STRING_TEXT = 24,
    DATA_POINTER = 32,
    THREAD_SELF = 16,
    THREAD_NATIVE = 40, // from 3.2
    CONTEXT_STACK = 0,
    CONTEXT_STACK_WORDS = 8,
    CONTEXT_FRAME = 16,
    VM_LOCK_OWNER = 8, // in 2.7
    FIBER_CONTEXT = 80,
    FRAME_PC = 0,
    FRAME_TOP = 8,
    FRAME_CODE = 16,
    FRAME_SELF = 24,
    FRAME_ENVIRONMENT = 32,
    FRAME_BLOCK = 40,
    CODE_BODY = 16,
    BODY_WORDS = 4,
    BODY_INSTRUCTIONS = 8,
};

enum ruby_type {
    T_NONE,
    T_OBJECT,
    T_CLASS,
    T_MODULE,
    T_FLOAT,
    T_STRING,
    T_REGEXP,
    T_ARRAY,
    T_HASH,
    T_STRUCT,
    T_BIGNUM,
    T_FILE,
    T_DATA,
    T_MATCH,
    T_SYMBOL = 0x14,
    T_IMEMO = 0x1a,
    T_ICLASS = 0x1c,
    T_ZOMBIE,
    T_MOVED,
    T_MASK,
};

#define STRING_ON_HEAP USER_FLAG(1)
#define HASH_IS_LARGE USER_FLAG(3)
#define POSTPONED_JOB_INTERRUPT 4
#define HEAP_PHASE 3 // of the word at `heap_flags`: not 0 while it marks or sweeps
#define HEAP_DONT_COLLECT 8

struct ruby_text {
    uint64_t bytes, size;
};

// `words` are the first four of the string at `address`.
static inline struct ruby_text ruby_text_of(const struct ruby_layout *layout, uint64_t address,
                                            const uint64_t *words)
{
    if (words[0] & STRING_ON_HEAP)
        return (struct ruby_text){words[STRING_TEXT / 8], words[STRING_LENGTH / 8]};
    if (layout->version <= 31)
        return (struct ruby_text){address + STRING_LENGTH, words[0] / USER_FLAG(2) & 31};
    return (struct ruby_text){address + STRING_TEXT, words[STRING_LENGTH / 8]};
}

struct ruby_facts {
    struct ruby_layout layout;
    uint64_t vm, vm_heap, heap_collections; // a variable, and two offsets from it
    uint64_t late_class;                    // a variable that is set once the VM can run code
    uint64_t has_lock, is_collecting, this_thread, path_of, label_of, line_of; // functions
    // From 3.3: __tls_get_addr, and its argument for a thread's context; or 0, and an offset from the thread
    // pointer.
    uint64_t find_tls, context_tls;
};
