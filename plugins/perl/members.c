#include "perl/members.h"

#include <string.h>

bool perl_member_value(struct perl_heap *heap, uint64_t offset, struct value *value)
{
    uint64_t address = perl_word(heap, heap->build.interpreter, offset);
    return perl_slot(heap, address).arena && perl_read_value(heap, address, value);
}

static bool key_is(struct perl_heap *heap, uint64_t key, const char *expected)
{
    scoped_free char *text = perl_key_text(heap, key);
    return text && strcmp(text, expected) == 0;
}

static bool is_glob(struct perl_heap *heap, uint64_t offset, const char *name)
{
    struct value glob;
    return perl_member_value(heap, offset, &glob) && head_is_glob(&glob.head) &&
           key_is(heap, perl_word(heap, glob.head.body, GLOB_NAME), name);
}

// The first hash.
static uint64_t find_shared_keys(struct perl_heap *heap)
{
    struct value value;
    for (uint64_t at = INTERPRETER_LAST_TEMPORARY; at < heap->build.at.main_package; at += WORD)
        if (perl_member_value(heap, at, &value) && value.kind == KIND_HASH)
            return at;
    return 0;
}

// It follows *INC and *^H.
static uint64_t find_main_file(struct perl_heap *heap)
{
    for (uint64_t at = heap->build.at.arenas; at < heap->build.interpreter_bytes; at += WORD)
        if (is_glob(heap, at, "INC") && is_glob(heap, at + WORD, "\b"))
            return at + 2 * WORD;
    return 0;
}

// The first code of a whole file after that, or 0 before the program is parsed.
static uint64_t find_main_code(struct perl_heap *heap)
{
    struct value value;
    for (uint64_t at = heap->members.main_file; at < heap->build.interpreter_bytes; at += WORD)
        if (perl_member_value(heap, at, &value) && value.kind == KIND_CODE &&
            perl_number(heap, value.head.body, CODE_FLAGS, 4) & CODE_IS_FILE)
            return at;
    return 0;
}

static uint64_t global_place(const struct perl_build *build, const char *symbol)
{
    uint64_t address = scripts_variable(build->module, symbol);
    return address ? address - build->interpreter : 0;
}

bool perl_find_members(struct perl_heap *heap)
{
    const struct perl_build *build = &heap->build;
    struct perl_members *members = &heap->members;
    bool inside = build->interpreter_bytes;
    members->shared_keys = inside ? find_shared_keys(heap) : global_place(build, "PL_strtab");
    members->main_file = inside ? find_main_file(heap) : global_place(build, "PL_origfilename");
    members->main_code = inside ? find_main_code(heap) : global_place(build, "PL_main_cv");
    return members->shared_keys && members->main_file &&
           key_is(heap, perl_package_key(heap, perl_word(heap, build->interpreter, build->at.main_package)),
                  "main");
}

struct range perl_interpreter_memory(const struct perl_heap *heap, uint64_t interpreter)
{
    const struct module *module = heap->build.module;
    struct range memory = {interpreter, interpreter + heap->build.interpreter_bytes};
    vec_each (segment, &module->segments)
        if (!heap->build.interpreter_bytes && segment->p_type == PT_LOAD && segment->p_flags & PF_W)
            memory = (struct range){round_up(module->bias + segment->p_vaddr, WORD),
                                    module->bias + segment->p_vaddr + segment->p_memsz};
    return memory;
}
