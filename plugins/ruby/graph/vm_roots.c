#include "ruby/graph/vm_roots.h"

#include "allocators/search.h"
#include "arch/loads.h"
#include "base/text.h"
#include "ruby/graph/nodes.h"
#include "ruby/graph/owners.h"
#include "ruby/graph/search.h"

#define HAS_FINALIZER (1U << 7)
#define COLLECTOR_BYTES_UNSIZED 512

static uint32_t add_root(struct build *build, const char *name)
{
    return graph_add_root(&build->graph, (struct variable){.name = name, .library = true, .described = true},
                          RANK_RUNTIME);
}

// The collector's record, which points at every page and at much that it has marked.
static struct range find_collector(struct build *build)
{
    struct ruby_reader *reader = &build->reader;
    struct load_path count = {0};
    if (!load_path_find(reader->space.memory, module_lookup(reader->ruby.module, "rb_gc_count"), &count))
        return (struct range){0};
    uint64_t record = ruby_word(reader, ruby_word(reader, count.root) + count.first);
    uint32_t block = owners_block_from(build, record);
    return block != NO_BLOCK ? blocks_range(build->blocks, block)
                             : (struct range){record, record + COLLECTOR_BYTES_UNSIZED};
}

static void hide_table(struct build *build, uint64_t table)
{
    owners_hide(build, table);
    owners_hide(build, cursor_on_st_table(&build->reader, table).items);
}

// Of the collector's tables, that from objects to their finalizers holds its values.
static void add_finalizers(struct build *build, uint64_t table)
{
    struct ruby_reader *reader = &build->reader;
    struct cursor first = cursor_on_st_table(reader, table);
    struct ruby_object object;
    if (!cursor_next(&first) || !ruby_object_read(reader, first.value, &object) || object.type != T_ARRAY)
        return;
    if (!(ruby_word(reader, first.key) & HAS_FINALIZER) && ruby_type_at(reader, first.key) != T_ZOMBIE)
        return;
    uint32_t root = add_root(build, "finalizers");
    cursor_each (entry, cursor_on_st_table(reader, table))
        nodes_refer(build, root, entry.value, 0);
}

static void note_pointed_at(void *context, __attribute__((unused)) uint64_t address, const uint64_t *words,
                            size_t count)
{
    struct build *build = context;
    for (size_t i = 0; i < count; i++) {
        uint32_t block = owners_block_from(build, words[i]);
        if (block != NO_BLOCK && !owners_is_claimed(build, block))
            vec_push(&build->vm_blocks, words[i]);
    }
}

uint32_t vm_roots_prepare(struct build *build)
{
    struct ruby_reader *reader = &build->reader;
    struct range collector = find_collector(build);
    owners_hide(build, collector.start);
    cursor_each (word, cursor_on_words(reader, collector.start, range_bytes(collector) / WORD)) {
        add_finalizers(build, word.value);
        hide_table(build, word.value);
    }
    hide_table(build, reader->generic_table);
    uint32_t vm = add_root(build, "the VM" GUESSED);
    search_variables(&reader->space, reader->ruby.module, note_pointed_at, build);
    vec_each (address, &build->vm_blocks)
        search_reserve(build, vm, *address);
    return vm;
}

// Only by one of these can a module's variable keep an object alive.
static bool may_keep_objects(struct module *module)
{
    const char *const functions[] = {"rb_gc_register_address",
                                     "rb_global_variable",
                                     "rb_gc_mark",
                                     "rb_gc_mark_movable",
                                     "rb_gc_mark_maybe",
                                     "rb_gc_mark_locations",
                                     "rb_mark_tbl",
                                     "rb_mark_set",
                                     "rb_mark_hash"};
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        if (module_imports(module, functions[i]))
            return true;
    return !module_file(module);
}

void vm_roots_add(struct build *build, uint32_t vm)
{
    struct ruby_reader *reader = &build->reader;
    search_module(build, vm, reader->ruby.module);
    vec_each (address, &build->vm_blocks)
        search_structure(build, vm, *address, SEARCH_WEAK);
    vec_each (module, &reader->space.modules->loaded) {
        if (*module == reader->ruby.module || !may_keep_objects(*module))
            continue;
        scoped_free char *name = xasprintf("C variables of %s" GUESSED, text_basename((*module)->path));
        search_module(build, add_root(build, name), *module);
    }
}
