// Which version and build a process runs.
#include "ruby/ruby.h"
#include "runtime/scripts.h"

#include <pthread.h>
#include <setjmp.h>

#define MUTEX_BYTES 40 // in the offsets below: as in musl, and on x86-64

// clang-format off
#ifdef __aarch64__ // there Ruby uses libc's setjmp, and not the compiler's with its five words
#define JUMP_EXTRA (sizeof(jmp_buf) - 5 * WORD)
#else
#define JUMP_EXTRA 0
#endif

#define CONTEXT_OF_3 \
    .context_blocked_interrupts = 36, .context_fiber = 40, .context_thread = 48, .context_locals = 56

static const struct ruby_layout layouts[] = {
    {.version = 27, .thread_context = 32, .frame_bytes = 56, .page_first_slot = 24, .page_bytes = 16 * KIB,
     .singleton_flag = USER_FLAG(0), .shared_flag = USER_FLAG(2), .struct_embedded_flags = 3 * USER_FLAG(1),
     .native_id = 72, .thread_name = 360 + JUMP_EXTRA,
     .context_machine = 152, .body_locals = 152, .body_local_count = 232,
     .nil = 8, .undefined = 0x34,
     .context_blocked_interrupts = 44, .context_fiber = 48, .context_thread = 56, .context_locals = 64,
     .thread_vm = 24, .heap_flags = 16, .has_transient_heap = true, .leaves_lag = true},
    {.version = 30, .thread_context = 40, .frame_bytes = 56, .page_first_slot = 24, .page_bytes = 16 * KIB,
     .singleton_flag = USER_FLAG(0), .shared_flag = USER_FLAG(2), .struct_embedded_flags = 3 * USER_FLAG(1),
     .native_id = 80, .thread_name = 384 + JUMP_EXTRA,
     .context_machine = 152, .body_locals = 152, .body_local_count = 232,
     .nil = 8, .undefined = 0x34,
     .context_blocked_interrupts = 44, .context_fiber = 48, .context_thread = 56, .context_locals = 64,
     .thread_vm = 32, .heap_flags = 16, .has_transient_heap = true, .leaves_lag = true},
    {.version = 31, .thread_context = 40, .frame_bytes = 64, .page_first_slot = 32, .page_bytes = 16 * KIB,
     .singleton_flag = USER_FLAG(0), .shared_flag = USER_FLAG(2), .struct_embedded_flags = 3 * USER_FLAG(1),
     .native_id = 80, .thread_name = 352, .context_machine = 144, .body_locals = 152, .body_local_count = 240,
     .nil = 8, .undefined = 0x34,
     CONTEXT_OF_3, .thread_vm = 32,
     .heap_flags = 16, .has_transient_heap = true, .leaves_lag = true},
    {.version = 32, .thread_context = 48, .frame_bytes = 64, .page_first_slot = 32, .page_bytes = 64 * KIB,
     .singleton_flag = USER_FLAG(0), .shared_flag = USER_FLAG(2), .struct_embedded_flags = 3 * USER_FLAG(1),
     .native_id = 8, .thread_name = 304, .context_machine = 152, .body_locals = 144, .body_local_count = 232,
     .shape_bytes = 32, .complex_shape = 11, .nil = 4, .undefined = 0x24,
     CONTEXT_OF_3, .context_storage = 80, .thread_vm = 32,
     .heap_flags = 16, .has_transient_heap = true, .leaves_lag = true},
    {.version = 33, .thread_context = 48, .frame_bytes = 56, .page_first_slot = 32, .page_bytes = 64 * KIB,
     .singleton_flag = USER_FLAG(0), .shared_flag = USER_FLAG(2), .struct_embedded_flags = 127 * USER_FLAG(1),
     .native_id = 16, .thread_name = 432, .context_machine = 152, .body_locals = 144, .body_local_count = 232,
     .shape_bytes = 40, .complex_shape = 11, .nil = 4, .undefined = 0x24,
     CONTEXT_OF_3, .context_storage = 80, .thread_vm = 32,
     .heap_flags = 16, .embeds_tables = true},
    {.version = 34, .thread_context = 48, .frame_bytes = 56, .page_first_slot = 40, .page_bytes = 64 * KIB,
     .singleton_flag = USER_FLAG(1), .shared_flag = USER_FLAG(0), .struct_embedded_flags = 127 * USER_FLAG(1),
     .native_id = 16, .thread_name = 448, .context_machine = 144, .body_locals = 144, .body_local_count = 232,
     .shape_bytes = 40, .complex_shape = 2, .nil = 4, .undefined = 0x24,
     CONTEXT_OF_3, .context_storage = 80, .thread_vm = 32,
     .heap_flags = 20, .embeds_tables = true},
    {.version = 40, .thread_context = 48, .frame_bytes = 56, .page_first_slot = 40, .page_bytes = 64 * KIB,
     .singleton_flag = USER_FLAG(1), .shared_flag = USER_FLAG(0), .struct_embedded_flags = 127 * USER_FLAG(1),
     .native_id = 16, .thread_name = 456, .context_machine = 176, .body_locals = 144, .body_local_count = 240,
     .shape_bytes = 40, .nil = 4, .undefined = 0x24,
     .context_blocked_interrupts = 36, .context_fiber = 40, .context_thread = 48, .context_locals = 72,
     .context_storage = 96, .thread_vm = 32, .heap_flags = 28, .embeds_tables = true},
};
// clang-format on

static bool has_started(struct module *module)
{
    return scripts_read_variable(module, "rb_cObject", 0) != 0;
}

const struct interpreter_probe ruby_probe = {.symbol = "ruby_init", .has_started = has_started};

bool ruby_recognise(struct modules *modules, struct ruby *ruby, struct error *err)
{
    int32_t version[2] = {0}, patch_level = -1; // which is what a development build has
    *ruby = (struct ruby){.module = scripts_interpreter(modules, &ruby_probe)};
    if (ruby->module) {
        memory_read(&modules->memory, module_lookup(ruby->module, "ruby_api_version"), version,
                    sizeof version);
        memory_read(&modules->memory, module_lookup(ruby->module, "ruby_patchlevel"), &patch_level,
                    sizeof patch_level);
    }
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (version[0] == layouts[i].version / 10 && version[1] == layouts[i].version % 10 &&
            patch_level >= 0)
            ruby->layout = &layouts[i];
    return ruby->layout ||
           error_set(err, "this build of Ruby %d.%d is not one that we know", version[0], version[1]);
}

uint64_t ruby_after_mutex(const struct modules *modules, uint64_t offset)
{
    return modules_named(modules, "ld-musl") ? offset : offset - MUTEX_BYTES + sizeof(pthread_mutex_t);
}
