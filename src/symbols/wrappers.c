#include "symbols/wrappers.h"

#include "base/text.h"
#include "memory/symtab.h"

#include <ctype.h>
#include <string.h>

// clang-format off
static const char *const names[] = {
    // The allocator itself, for a call that was under way at the attach; libc's own helpers.
    "malloc", "calloc", "realloc", "reallocarray", "memalign", "posix_memalign", "aligned_alloc", "valloc",
    "strdup", "strndup", "wcsdup", "asprintf", "vasprintf", "asprintf_chk", "vasprintf_chk", "vasprintf_internal",
    "getline", "getdelim", "pthread_create", "pthread_create_2_1", "allocate_stack", "thrd_create",
    // gnulib, libiberty, git and their many cousins.
    "xmalloc", "xcalloc", "xrealloc", "xreallocarray", "xzalloc", "xstrdup", "xstrndup", "xmemdup", "xmallocz",
    "xmemdupz", "do_xmalloc", "xnmalloc", "x2nrealloc", "xpalloc", "emalloc", "ecalloc", "erealloc", "estrdup",
    // Libraries and servers.
    "g_malloc0", "g_malloc_n", "g_malloc0_n", "g_realloc_n", "g_slice_alloc", "g_slice_alloc0", "ngx_alloc",
    "ngx_memalign", "sqlite3MemMalloc", "sqlite3MemRealloc", "sqlite3Malloc", "sqlite3_malloc64", "zstrdup",
    "pool_get_from_os", "pool_alloc_nocache", "pool_alloc",
    // Interpreters, where there is no script line to blame.
    "Perl_safesysmalloc", "Perl_safesyscalloc", "Perl_safesysrealloc", "PyObject_Malloc", "PyObject_Calloc",
    "PyObject_Realloc",
    // HotSpot.
    "AllocateHeap", "ReallocateHeap", "resource_allocate_bytes", "resource_reallocate_bytes", "anon_mmap",
};

// After a program's or a library's own prefix, as in my_malloc and CRYPTO_zalloc, or a namespace: os::malloc.
static const char *const last_words[] = {"malloc", "calloc", "realloc", "zalloc", "strdup", "strndup", "memdup"};

static const char *const prefixes[] = {
    "zmalloc", "zcalloc", "zrealloc", "ztrymalloc", "ztrycalloc", "ztryrealloc",
    "libc_malloc", "libc_calloc", "libc_realloc", "libc_memalign",
    "rust_alloc", "rust_realloc", "rdl_alloc", "rdl_realloc", "rg_alloc", "rg_realloc",
    "ruby_xmalloc", "ruby_xcalloc", "ruby_xrealloc", "ruby_sized_xrealloc", "objspace_xmalloc", "objspace_xcalloc",
    "objspace_xrealloc", "PyMem_",
};

static const char *const mangled_prefixes[] = {
    "_Znw", "_Zna", "_ZSt", "_ZNSt", "_ZNKSt", "_ZNSs", "_ZNSa", "_ZNSb", "_ZN9__gnu_cxx",
    "_ZN5alloc", "_ZN9hashbrown", "_ZN4core", "_ZN3std",
};

static const char *const demangled_prefixes[] = {
    "operator new", "std::", "__gnu_cxx::", "alloc::", "<alloc::", "core::", "<core::", "<std::", "hashbrown::",
    "<hashbrown::", "__rustc::",
    // HotSpot.
    "os::strdup", "os::reserve_memory", "os::commit_memory", "os::pd_", "os::attempt_reserve_memory",
    "os::Linux::commit_memory", "Arena::Amalloc", "Arena::Arealloc", "Arena::grow", "Arena::Arena",
    "ChunkPool::allocate", "GrowableArrayCHeapAllocator::", "GrowableArrayResourceAllocator::",
    "GrowableArrayArenaAllocator::", "JfrCHeapObj::",
};

// Within a name: the functions through which a language calls whatever allocator the program has chosen.
static const char *const allocator_entries[] = {"operator new", " as core::alloc::", "__rust_alloc", "__rust_realloc"};

// Within a mangled or demangled name: library templates that call a closure or a thread's function. The compiler
// inlines the program's code into them, and without debug information they are its only frame.
static const char *const closure_callers[] = {"__rust_begin_short_backtrace", "vtable.shim", "shim:vtable", "_M_run",
                                              "_M_invoke", "__thread_proxy"};

// What calls a thread's function, or main(). A stripped library leaves those frames with no name, and a static
// program with no library.
static const char *const start_up_libraries[] = {"libc.so", "libc-2.", "libpthread", "ld-musl-", "libstdc++.so"};
static const char *const start_up_functions[] = {"_start", "__libc_start_", "start_thread", "clone", "__clone",
                                                 "execute_native_thread_routine", "runtime.goexit"};

// Where the C++ and Rust libraries keep their sources.
static const char *const directories[] = {"/include/c++/", "/library/alloc/", "/library/core/", "/library/std/",
                                          "/hashbrown-"};
// clang-format on

// Asked for every symbol at each attach. Most differ within a few letters, sooner than a call to libc
// returns.
static bool has_prefix(const char *name, const char *const *list, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t same = 0;
        while (list[i][same] && list[i][same] == name[same])
            same++;
        if (!list[i][same])
            return true;
    }
    return false;
}

static bool is_among(const char *word, size_t length, const char *const *list, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (word[0] == list[i][0] && strncmp(word, list[i], length) == 0 && !list[i][length])
            return true;
    return false;
}

static bool contains(const char *name, const char *const *list, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strstr(name, list[i]))
            return true;
    return false;
}

static bool calls_closure(const char *name)
{
    return contains(name, closure_callers, COUNT_OF(closure_callers));
}

static bool is_allocator_entry(const char *name)
{
    return contains(name, allocator_entries, COUNT_OF(allocator_entries));
}

static bool wrapper_name(const char *name)
{
    if (has_prefix(name, demangled_prefixes, COUNT_OF(demangled_prefixes)) ||
        (name[0] == '<' && strstr(name, " as alloc::")))
        return !calls_closure(name);
    const char *scope = strrchr(name, ':');
    if (scope)
        return is_allocator_entry(name) ||
               is_among(scope + 1, strcspn(scope + 1, ".@ "), last_words, COUNT_OF(last_words));
    name += text_starts(name, "__GI_") ? strlen("__GI_") : 0;
    name += strspn(name, "_");
    size_t length = strcspn(name, ".@"); // "xmalloc.part.0"
    const char *gap = memrchr(name, '_', length);
    return is_among(name, length, names, COUNT_OF(names)) ||
           (gap && is_among(gap + 1, length - (size_t)(gap + 1 - name), last_words, COUNT_OF(last_words))) ||
           has_prefix(name, prefixes, COUNT_OF(prefixes));
}

// Writes the leading identifiers of a mangled C++ name: "os::malloc" for "_ZN2os6mallocEm". Far quicker than
// the demangler.
static void read_identifiers(const char *mangled, char *name, size_t size)
{
    bool nested = mangled[2] == 'N';
    const char *at = mangled + 2 + strspn(mangled + 2, "NKL");
    size_t used = 0;
    while (isdigit((unsigned char)*at) && (nested || !used)) {
        size_t length = 0;
        while (isdigit((unsigned char)*at) && length < size)
            length = 10 * length + (size_t)(*at++ - '0');
        if (used + length + sizeof "::" > size || strnlen(at, length) < length)
            break;
        if (used)
            used = (size_t)((char *)mempcpy(name + used, "::", 2) - name);
        memcpy(name + used, at, length);
        used += length;
        at += length;
        at += *at == 'L';
    }
    name[used] = '\0';
}

static bool wrapper_mangled(const char *mangled)
{
    char name[128];
    read_identifiers(mangled, name, sizeof name);
    return strstr(mangled, "nwEm") || strstr(mangled, "naEm") || wrapper_name(name); // a class's operator new
}

static bool skipped(const char *name, const regex_t *skip)
{
    return skip && regexec(skip, name, 0, NULL, 0) == 0;
}

bool wrapper_symbol(const char *name, const regex_t *skip)
{
    if (has_prefix(name, mangled_prefixes, COUNT_OF(mangled_prefixes)) && !calls_closure(name))
        return true;
    // Rust's trait methods and its newer mangling name their crate further in.
    bool rust = text_starts(name, "_R") || (text_starts(name, "_ZN") && strstr(name, "$LT$"));
    if (!rust && !skip)
        return text_starts(name, "_Z") ? !calls_closure(name) && wrapper_mangled(name) : wrapper_name(name);
    scoped_free char *demangled = symbol_demangle(name);
    return wrapper_name(demangled) || skipped(demangled, skip);
}

bool wrapper_frame(const struct frame *frame, const regex_t *skip)
{
    if (frame->script)
        return (frame->function && skipped(frame->function, skip)) ||
               (frame->file && skipped(frame->file, skip));
    for (size_t i = 0; frame->file && i < COUNT_OF(directories); i++)
        if (strstr(frame->file, directories[i]))
            return true;
    return frame->function && (wrapper_name(frame->function) || skipped(frame->function, skip));
}

bool wrappers_starts_threads(const char *path)
{
    return has_prefix(text_basename(path), start_up_libraries, COUNT_OF(start_up_libraries));
}

static bool may_be_start_up(const struct frame *frame)
{
    return (frame->module && wrappers_starts_threads(frame->module)) ||
           (frame->function && has_prefix(frame->function, start_up_functions, COUNT_OF(start_up_functions)));
}

size_t wrappers_find_start_up(const frame_list *frames)
{
    size_t start_up = frames->count;
    // A stripped program's _start has no name, but is followed by libc.
    if (start_up > 1 && !frames->items[start_up - 1].function && frames->items[start_up - 2].function &&
        text_starts(frames->items[start_up - 2].function, "__libc_start_main"))
        start_up--;
    while (start_up && may_be_start_up(&frames->items[start_up - 1]))
        start_up--;
    return start_up;
}

void wrappers_mark_stack(frame_list *frames)
{
    bool in_allocator = false;
    for (size_t i = frames->count; i-- > 0;) {
        struct frame *frame = &frames->items[i];
        frame->wrapper |= in_allocator;
        in_allocator |= frame->function && is_allocator_entry(frame->function);
    }
    size_t blamed = 0, start_up = wrappers_find_start_up(frames);
    while (blamed < frames->count && frames->items[blamed].wrapper)
        blamed++;
    if (start_up && start_up <= blamed && blamed < frames->count)
        frames->items[start_up - 1].wrapper = false;
}
