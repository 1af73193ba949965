#include "go/program.h"

#include "arch/references.h"

#define FUNCTION_BYTES_MAX (64 * KIB)

static reference_list references_of(const struct go_program *program, const char *name)
{
    reference_list references = {0};
    struct range code = go_function_named(&program->functions, name);
    const void *bytes = go_file_bytes(program->functions.module, code.start, range_bytes(code));
    if (bytes && range_bytes(code) <= FUNCTION_BYTES_MAX)
        references_list(bytes, code, &references);
    return references;
}

static bool refers_to(const struct go_program *program, const char *function, uint64_t address)
{
    scoped_vec reference_list references = references_of(program, function);
    vec_each (reference, &references)
        if (reference->address == address)
            return true;
    return false;
}

// The variable that `function` reads as the `index`th of exactly `count`; else 0.
static uint64_t variable_read(const struct go_program *program, const char *function, size_t index,
                              size_t count)
{
    scoped_vec reference_list references = references_of(program, function);
    uint64_t found = 0;
    size_t seen = 0;
    vec_each (reference, &references)
        if (reference->kind == REFERENCE_WORD && seen++ == index)
            found = reference->address;
    return seen == count ? found : 0;
}

// The one variable that both functions read; else 0.
static uint64_t variable_shared(const struct go_program *program, const char *first, const char *second)
{
    scoped_vec reference_list references = references_of(program, first);
    uint64_t found = 0;
    vec_each (reference, &references) {
        if (reference->kind != REFERENCE_WORD || reference->address == found ||
            !refers_to(program, second, reference->address))
            continue;
        if (found)
            return 0;
        found = reference->address;
    }
    return found;
}

// The variable on which `caller` calls `method`; else 0.
static uint64_t receiver_of(const struct go_program *program, const char *caller, const char *method)
{
    scoped_vec reference_list references = references_of(program, caller);
    uint64_t entry = go_function_named(&program->functions, method).start;
    for (size_t i = 1; i < references.count; i++)
        if (references.items[i].address == entry && references.items[i - 1].kind == REFERENCE_ADDRESS)
            return references.items[i - 1].address;
    return 0;
}

// For each of these, a debugger's build (-gcflags=all=-l) has calls where others have inlined code.
static uint64_t find_profile_rate(const struct go_program *program)
{
    return variable_shared(program, "runtime.allocmcache", "runtime.profilealloc")
               ?: variable_shared(program, "runtime.nextSample", "runtime.profilealloc")
               ?: variable_shared(program, "runtime.nextSample", "runtime.mallocgc");
}

static uint64_t find_buckets(const struct go_program *program)
{
    const char *flush = "runtime.mProf_FlushLocked";
    return variable_read(program, flush, 0, 1)
               ?: receiver_of(program, flush, "internal/runtime/atomic.(*UnsafePointer).Load")
               ?: receiver_of(program, flush, "runtime/internal/atomic.(*UnsafePointer).Load");
}

// The length of the list of goroutines, and then its address.
static uint64_t find_goroutines(const struct go_program *program, size_t index)
{
    return variable_read(program, "runtime.forEachGRace", index, 2)
               ?: variable_read(program, "runtime.atomicAllG", index, 2);
}

static bool find_variables(struct go_program *program)
{
    const char *allocate = "runtime.(*mcache).allocLarge";
    return (program->profile_rate = find_profile_rate(program)) &&
           (program->buckets = find_buckets(program)) &&
           (program->goroutine_count = find_goroutines(program, 0)) &&
           (program->goroutines = find_goroutines(program, 1)) &&
           (program->heap = receiver_of(program, allocate, "runtime.(*mheap).alloc")) &&
           (program->stats = receiver_of(program, allocate, "runtime.(*consistentHeapStats).acquire")) &&
           (program->controller = receiver_of(program, allocate, "runtime.(*gcControllerState).update"));
}

// A patch release or an experiment can move members, so the code must use them where the layout has them.
static bool fits_layout(const struct go_program *program)
{
    const struct go_layout *layout = program->layout;
    const char *finish = "runtime.gcMarkTermination";
    return refers_to(program, finish, program->controller + layout->controller.heapLive) &&
           refers_to(program, finish, program->controller + layout->controller.heapInUse) &&
           refers_to(program, finish, program->stats + layout->stats.numgc);
}

bool go_program_find(struct go_program *program, const struct modules *modules, struct error *err)
{
    struct module *module = go_module(modules);
    *program = (struct go_program){0};
    if (!module)
        return error_set(err, "it is no Go program");
    if (!(program->layout = go_layout_of(module, err)) ||
        !go_functions_find(&program->functions, module, program->layout, err))
        return false;
    return (find_variables(program) && fits_layout(program)) ||
           error_set(err, "meminspect does not know this build of Go 1.%u", program->layout->minor);
}
