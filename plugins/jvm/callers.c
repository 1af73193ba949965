#include "jvm/callers.h"

#include "jvm/hotspot/hotspot.h"
#include "jvm/layout.h"

#define LEAST_DEPTH 8 // enough to get from a native method, through the class library, to the program
#define VTABLE_HEADER_BYTES 16

struct lookup {
    struct hotspot vm;
    bool complete;
};

static uint16_t offset(struct lookup *lookup, const char *types, const char *name)
{
    int64_t found = hotspot_offset(&lookup->vm, types, name);
    lookup->complete &= found != UNKNOWN;
    return (uint16_t)found;
}

static uint64_t needed(struct lookup *lookup, uint64_t value)
{
    lookup->complete &= value != 0;
    return value;
}

static uint16_t size_of(struct lookup *lookup, const char *type)
{
    return (uint16_t)needed(lookup, hotspot_type_bytes(&lookup->vm, type));
}

static uint64_t variable(struct lookup *lookup, const char *type, const char *name)
{
    return needed(lookup, hotspot_address(&lookup->vm, 0, type, name));
}

static void find_threads(struct lookup *lookup, struct module *library, struct jvm_facts *facts)
{
    facts->get_specific = needed(lookup, modules_lookup(lookup->vm.modules, "pthread_getspecific"));
    facts->thread_key = needed(lookup, module_lookup(library, "_ZL11_thread_key"));
    facts->java_thread_vtable =
        needed(lookup, module_lookup(library, "_ZTV10JavaThread")) + VTABLE_HEADER_BYTES;
    facts->anchor = offset(lookup, "JavaThread", "_anchor");
    facts->thread_state = offset(lookup, "JavaThread", "_thread_state");
    facts->last_java_sp = offset(lookup, "JavaFrameAnchor", "_last_Java_sp");
    facts->last_java_pc = offset(lookup, "JavaFrameAnchor", "_last_Java_pc");
    facts->last_java_fp = offset(lookup, "JavaFrameAnchor", "_last_Java_fp");
    facts->wrapper_anchor = offset(lookup, "JavaCallWrapper", "_anchor");
}

static void find_code(struct lookup *lookup, struct jvm_facts *facts)
{
    facts->code_heaps = variable(lookup, "CodeCache", "_heaps");
    facts->interpreter = variable(lookup, "AbstractInterpreter", "_code");
    facts->call_stub_return = variable(lookup, "StubRoutines", "_call_stub_return_address");
    facts->stub_buffer = offset(lookup, "StubQueue", "_stub_buffer");
    facts->buffer_limit = offset(lookup, "StubQueue", "_buffer_limit");
    facts->array_length = offset(lookup, "GrowableArrayBase GenericGrowableArray", "_len");
    facts->array_data = offset(lookup, "GrowableArray<int>", "_data");
    uint16_t memory = offset(lookup, "CodeHeap", "_memory"), low = offset(lookup, "VirtualSpace", "_low");
    facts->heap_low = memory + low;
    facts->heap_high = memory + offset(lookup, "VirtualSpace", "_high");
    facts->segment_map = offset(lookup, "CodeHeap", "_segmap") + low;
    facts->log2_segment_size = offset(lookup, "CodeHeap", "_log2_segment_size");
    facts->block_bytes = size_of(lookup, "HeapBlock");
    facts->blob_name = offset(lookup, "CodeBlob", "_name");
    facts->frame_size = offset(lookup, "CodeBlob", "_frame_size");
}

static void find_compiled(struct lookup *lookup, struct jvm_facts *facts)
{
    facts->method = offset(lookup, "nmethod CompiledMethod", "_method");
    facts->pcs = offset(lookup, "nmethod", "_scopes_pcs_offset");
    facts->orig_pc_offset = offset(lookup, "nmethod", "_orig_pc_offset");
    facts->pc_desc_bytes = size_of(lookup, "PcDesc");
    facts->pc_offset = offset(lookup, "PcDesc", "_pc_offset");
    facts->scope_decode_offset = offset(lookup, "PcDesc", "_scope_decode_offset");
    facts->is_split = hotspot_offset(&lookup->vm, "CodeBlob", "_mutable_data") != UNKNOWN;
    if (facts->is_split) {
        facts->immutable_data = offset(lookup, "nmethod", "_immutable_data");
        facts->mutable_data = offset(lookup, "CodeBlob", "_mutable_data");
        facts->code = offset(lookup, "CodeBlob", "_code_offset");
        facts->pcs_end = facts->scopes = offset(lookup, "nmethod", "_scopes_data_offset");
        facts->metadata = offset(lookup, "CodeBlob", "_relocation_size");
    } else {
        facts->code = offset(lookup, "CodeBlob", "_code_begin");
        facts->pcs_end = offset(lookup, "nmethod", "_dependencies_offset");
        facts->scopes = offset(lookup, "CompiledMethod", "_scopes_data_begin");
        facts->metadata = offset(lookup, "nmethod", "_metadata_offset");
    }
}

static void find_methods(struct lookup *lookup, struct jvm_facts *facts)
{
    bool has_plain_flags = hotspot_offset(&lookup->vm, "ConstMethod", "_flags") != UNKNOWN;
    facts->const_method = offset(lookup, "Method", "_constMethod");
    facts->const_method_bytes = size_of(lookup, "ConstMethod");
    facts->constants = offset(lookup, "ConstMethod", "_constants");
    facts->flags = offset(lookup, "ConstMethod", has_plain_flags ? "_flags" : "_flags._flags");
    facts->code_size = offset(lookup, "ConstMethod", "_code_size");
    facts->name_index = offset(lookup, "ConstMethod", "_name_index");
    facts->pool_bytes = size_of(lookup, "ConstantPool");
    facts->pool_holder = offset(lookup, "ConstantPool", "_pool_holder");
    facts->source_file_name_index = offset(lookup, "ConstantPool", "_source_file_name_index");
    facts->class_name = offset(lookup, "Klass", "_name");
    facts->symbol_length = offset(lookup, "Symbol", "_length");
    facts->symbol_body = offset(lookup, "Symbol", "_body");
}

static void find_archives(const struct hotspot *vm, struct jvm_facts *facts)
{
    struct range shared = {hotspot_word(vm, 0, "MetaspaceObj", "_shared_metaspace_base"),
                           hotspot_word(vm, 0, "MetaspaceObj", "_shared_metaspace_top")};
    scoped_maps struct maps maps = {0};
    scoped_vec range_list ranges = {0};
    memory_mappings(&vm->modules->memory, &maps, ERROR_LOGGED);
    vec_each (mapping, &maps.list)
        if (mapping->inode && mapping->readable && range_holds(shared, mapping->start))
            ranges_append(&ranges, (struct range){mapping->start, mapping->end});
    for (size_t i = 0; i < ranges.count && i < ARCHIVE_RANGES; i++) {
        facts->archives[i].start = ranges.items[i].start;
        facts->archives[i].bytes = range_bytes(ranges.items[i]);
    }
}

bool callers_plan(struct modules *modules, struct script_plan *plan, struct error *err)
{
    struct lookup lookup = {.complete = true};
    struct jvm_facts facts = {0};
    // The VM makes its interpreter after it has mapped the archives.
    bool started =
        hotspot_init(&lookup.vm, modules, err) && hotspot_word(&lookup.vm, 0, "AbstractInterpreter", "_code");
    struct module *library = modules_named(modules, "libjvm.so");
    unsigned release = hotspot_release(&lookup.vm);
    if (started) {
        find_threads(&lookup, library, &facts);
        find_code(&lookup, &facts);
        find_compiled(&lookup, &facts);
        find_methods(&lookup, &facts);
        find_archives(&lookup.vm, &facts);
    }
    hotspot_deinit(&lookup.vm);
    if (!started || !release)
        return error_again(err, "the JVM has not started yet");
    if (!facts.thread_key)
        return error_set(err, "libjvm.so is stripped");
    // The slots of an interpreted frame are not described, so only the releases that were checked will do.
    if (!lookup.complete || release < 17 || release > 25)
        return error_set(err, "meminspect cannot read the frames of JDK %u", release);
    facts.excluded_bytes = release >= 20;
    plan->interpreter = library->start;
    plan->least_depth = LEAST_DEPTH;
    script_plan_set_facts(plan, facts);
    return true;
}
