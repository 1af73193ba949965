#include "symbols/wrappers.h"

#include "base/text.h"
#include "memory/symtab.h"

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
};

// After a program's or a library's own prefix, as in my_malloc and CRYPTO_zalloc.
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
};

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

static bool wrapper_name(const char *name)
{
    if (has_prefix(name, demangled_prefixes, COUNT_OF(demangled_prefixes)) ||
        (name[0] == '<' && strstr(name, " as alloc::")))
        return true;
    name += text_starts(name, "__GI_") ? strlen("__GI_") : 0;
    name += strspn(name, "_");
    size_t length = strcspn(name, ".@");                                             // "xmalloc.part.0"
    const char *gap = memchr(name, ':', length) ? NULL : memrchr(name, '_', length); // of C names only
    return is_among(name, length, names, COUNT_OF(names)) ||
           (gap && is_among(gap + 1, length - (size_t)(gap + 1 - name), last_words, COUNT_OF(last_words))) ||
           has_prefix(name, prefixes, COUNT_OF(prefixes));
}

static bool skipped(const char *name, const regex_t *skip)
{
    return skip && regexec(skip, name, 0, NULL, 0) == 0;
}

bool wrapper_symbol(const char *name, const regex_t *skip)
{
    if (has_prefix(name, mangled_prefixes, COUNT_OF(mangled_prefixes)))
        return true;
    // Rust's trait methods and its newer mangling name their crate further in.
    bool rust = text_starts(name, "_R") || (text_starts(name, "_ZN") && strstr(name, "$LT$"));
    if (!rust && !skip)
        return !text_starts(name, "_Z") && wrapper_name(name);
    scoped_free char *demangled = symbol_demangle(name);
    return wrapper_name(demangled) || skipped(demangled, skip);
}

bool wrapper_frame(const struct frame *frame, const regex_t *skip)
{
    for (size_t i = 0; frame->file && i < COUNT_OF(directories); i++)
        if (strstr(frame->file, directories[i]))
            return true;
    return frame->function && (wrapper_name(frame->function) || skipped(frame->function, skip));
}
