#include "symbols/blame.h"

#include "base/map.h"
#include "base/regex.h"
#include "base/text.h"
#include "symbols/frame.h"
#include "symbols/jvm_frames.h"
#include "symbols/wrappers.h"

#include <pthread.h>
#include <string.h>

// From the most to blame.
enum owner {
    OWNER_PROGRAM,
    OWNER_PACKAGE,
    OWNER_STANDARD,
    OWNER_NOBODY, // a wrapper, or what the user skips
};

// clang-format off
// Within the path of a source file.
static const char *const package_folders[] = {
    "/site-packages/", "/dist-packages/", "/gems/", "/vendor_ruby/", "/share/perl5/", "/lib/perl5/", "-linux-gnu/perl5/",
    "/site_perl/", "/vendor_perl/", "/.cargo/registry/", "/usr/include/", "/usr/local/include/", "/third_party/", "/vendor/",
    "/pkg/mod/",
};
static const char *const standard_folders[] = {
    "/lib/python3", "/lib64/python3", "<frozen ", "/lib/ruby/", "<internal:", "/share/perl/", "-linux-gnu/perl/", "/perl-base/",
};
// Of a managed function's name.
static const char *const standard_packages[] = {"java.", "javax.", "jdk.", "sun.", "com.sun.", "System.", "Mono."};
// Within a name from a perf map: the stubs and the standard libraries of Node.js and .NET.
static const char *const generated_standard[] = {" node:", "Builtin:", "BytecodeHandler:", "RegExp:", "stub<", "[System.", "[Microsoft."};
// The first element of the import paths in Go's standard library.
static const char go_standard_roots[] =
    " archive bufio bytes cmp compress container context crypto database debug embed encoding errors expvar flag fmt go hash "
    "html image index internal io iter log maps math mime net os path plugin reflect regexp runtime slices sort strconv "
    "strings sync syscall text time unicode unique vendor weak ";
static const char *const go_mapping_functions[] = {"runtime.sysAlloc", "runtime.sysMap", "runtime.sysReserve", "runtime.newm"};
// The folders of a distribution's libraries, without those below them, where programs keep their plugins.
static const char *const library_folders[] = {"/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/usr/local/lib64"};
// These libraries are the program, and its executable only starts them.
static const char *const runtime_libraries[] = {"libpython", "libruby", "libperl", "libnode", "libmono", "libjvm", "libjli"};
// clang-format on

static struct {
    char *pattern;
    regex_t regex;
} skipping;

// The screen's thread stays at 0, and so never works a blame out again.
static _Thread_local uint32_t changes;

static bool contains(const char *text, const char *const *parts, size_t count)
{
    for (size_t i = 0; text && i < count; i++)
        if (strstr(text, parts[i]))
            return true;
    return false;
}

static bool starts(const char *text, const char *const *prefixes, size_t count)
{
    for (size_t i = 0; text && i < count; i++)
        if (text_starts(text, prefixes[i]))
            return true;
    return false;
}

static bool is_system_library(const char *path)
{
    const char *name = text_basename(path);
    if (name == path || !strstr(name, ".so") || starts(name, runtime_libraries, COUNT_OF(runtime_libraries)))
        return false;
    scoped_free char *folder = xasprintf("%.*s", (int)(name - path - 1), path);
    char *last = strrchr(folder, '/');
    if (last && strstr(last, "-linux-"))
        *last = '\0';
    for (size_t i = 0; i < COUNT_OF(library_folders); i++)
        if (strcmp(folder, library_folders[i]) == 0)
            return true;
    return false;
}

static bool is_skipped(const struct frame *frame)
{
    const char *texts[] = {frame->function, frame->file, frame->module ? text_basename(frame->module) : NULL};
    for (size_t i = 0; skipping.pattern && i < COUNT_OF(texts); i++)
        if (texts[i] && regexec(&skipping.regex, texts[i], 0, NULL, 0) == 0)
            return true;
    return false;
}

// A script in a `bin` folder, such as gunicorn or puma, only starts a package.
static bool is_launcher(const struct frame *frame)
{
    return frame->script && frame->file && strstr(frame->file, "/bin/") && frame->function &&
           *frame->function == '<' && !strchr(text_basename(frame->file), '.');
}

// A module whose other frames have lines was linked with a library that has none.
static bool is_linked_in(const struct frame *frame, const struct frame *end)
{
    for (const struct frame *caller = frame + 1; !frame->file && frame->module && caller < end; caller++)
        if (caller->file && caller->module && strcmp(caller->module, frame->module) == 0)
            return true;
    return frame->file && strcmp(text_basename(frame->file), "sqlite3.c") == 0;
}

// A name begins with its import path: "net/http.(*conn).serve". One whose first element has a dot, such as
// "go.uber.org/zap.New", is not standard. With -trimpath, a dependency's files have its version.
static enum owner go_owner_of(const struct frame *frame)
{
    const char *name = frame->function ?: "";
    // What the runtime maps for its heap, tables and threads is no fault of the line that happened to need
    // more.
    if (starts(name, go_mapping_functions, COUNT_OF(go_mapping_functions)))
        return OWNER_PROGRAM;
    size_t root = strcspn(name, "./");
    bool has_domain = name[root] == '.' && name[strcspn(name, "/[(")] == '/';
    scoped_free char *first = xasprintf(" %.*s ", (int)root, name);
    if ((!has_domain && strstr(go_standard_roots, first)) || text_ends(frame->file, "_cgo_gotypes.go"))
        return OWNER_STANDARD;
    return strstr(frame->file, "@v") ? OWNER_PACKAGE : OWNER_PROGRAM;
}

// What cgo generates between Go and C, and the runtime's own C.
static bool is_cgo_glue(const struct frame *frame)
{
    return frame->function &&
           (text_starts(frame->function, "_cgo_") || text_starts(frame->function, "x_cgo_"));
}

// The same in a stripped program, where it has no name.
static bool is_nameless_in_cgo(const struct frame *frame, const struct frame *end)
{
    return !frame->function && frame + 1 < end && text_starts(frame[1].function ?: "", "runtime.asmcgocall");
}

// Code in no file, which a perf map names.
static bool is_generated(const struct frame *frame)
{
    return frame->address && !frame->module && frame->function;
}

static enum owner generated_owner_of(const struct frame *frame)
{
    if (contains(frame->function, generated_standard, COUNT_OF(generated_standard)))
        return OWNER_STANDARD;
    return strstr(frame->function, "/node_modules/") ? OWNER_PACKAGE : OWNER_PROGRAM;
}

static enum owner owner_of(const struct frame *frame, const struct frame *end)
{
    if (frame->wrapper || is_skipped(frame) || is_cgo_glue(frame) || is_nameless_in_cgo(frame, end))
        return OWNER_NOBODY;
    if (is_generated(frame))
        return generated_owner_of(frame);
    if (contains(frame->file, package_folders, COUNT_OF(package_folders)) ||
        contains(frame->module, package_folders, COUNT_OF(package_folders)))
        return OWNER_PACKAGE;
    if (frame->file && (text_ends(frame->file, ".go") || text_ends(frame->file, "_amd64.s") ||
                        text_ends(frame->file, "_arm64.s")))
        return go_owner_of(frame);
    if (frame->script && !is_jvm_frame(frame->function, frame->file))
        return is_launcher(frame) || contains(frame->file, standard_folders, COUNT_OF(standard_folders))
                   ? OWNER_STANDARD
                   : OWNER_PROGRAM;
    if (!frame->address)
        return starts(frame->function, standard_packages, COUNT_OF(standard_packages)) ||
                       (frame->function && *frame->function == '(')
                   ? OWNER_STANDARD
                   : OWNER_PROGRAM;
    if (!frame->module || wrappers_starts_threads(frame->module))
        return OWNER_STANDARD;
    return is_system_library(frame->module) || is_linked_in(frame, end) ? OWNER_PACKAGE : OWNER_PROGRAM;
}

// Like script frames, generated ones outrank the native code that they call: that is the runtime's.
static const struct frame *first_candidate(struct stack *stack)
{
    const struct frame *first = stack_unwrapped(stack), *end = stack->frames.items + stack->frames.count;
    for (const struct frame *frame = first; !first->script && frame < end; frame++)
        if (is_generated(frame) && owner_of(frame, end) < OWNER_STANDARD)
            return frame;
    return first;
}

static uint32_t choose(struct stack *stack)
{
    const struct frame *first = first_candidate(stack), *best = first, *last = first;
    const struct frame *end =
        stack->frames.items + (first->script ? stack->frames.count : wrappers_find_start_up(&stack->frames));
    enum owner most = OWNER_NOBODY;
    for (const struct frame *frame = first; frame < end && most != OWNER_PROGRAM; frame++) {
        if (frame->script != first->script || (is_generated(first) && !is_generated(frame)))
            continue;
        enum owner owner = owner_of(frame, end);
        best = owner < most ? frame : best;
        most = MIN(most, owner);
        last = frame;
    }
    return (uint32_t)((most == OWNER_NOBODY && !first->wrapper ? last : best) - stack->frames.items) + 1;
}

// One copy of each. `location` may be NULL, for that of `frame`.
static const struct blame *keep_blame(const char *location, const struct frame *frame)
{
    static struct map blames, texts;
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    scoped_free char *described = location ? NULL : frame_describe(frame);
    pthread_mutex_lock(&lock);
    struct blame blame = {strings_keep(&texts, location ?: described), strings_keep(&texts, frame->function),
                          strings_keep(&texts, frame->file), strings_keep(&texts, frame->module),
                          frame->script};
    uint64_t key = map_hash(blame.script, &blame, offsetof(struct blame, script));
    struct blame *kept = map_get(&blames, key);
    if (!kept)
        map_put(&blames, key, kept = memcpy(xmalloc(sizeof blame), &blame, sizeof blame));
    pthread_mutex_unlock(&lock);
    return kept;
}

static bool blame_is_current(const struct stack *stack)
{
    return stack->blamed && stack->skips >= changes;
}

const struct frame *stack_blamed(struct stack *stack)
{
    if (!stack_frames(stack)->count)
        return NULL;
    if (!blame_is_current(stack)) {
        uint32_t blamed = choose(stack);
        bool same_location = stack->blame && (!changes || blamed == stack->blamed);
        stack->blame =
            keep_blame(same_location ? stack->blame->location : NULL, &stack->frames.items[blamed - 1]);
        stack->blamed = blamed;
        stack->skips = changes;
    }
    return &stack->frames.items[stack->blamed - 1];
}

const struct blame *stack_blame(struct stack *stack)
{
    if (!blame_is_current(stack)) {
        stack_borrow(stack);
        if (!stack_blamed(stack) && !stack->blame)
            stack_set_location(stack, "(unknown)");
    }
    return stack->blame;
}

const char *stack_location(struct stack *stack)
{
    const struct blame *saved = stack->blame;
    return (saved && stack->skips >= changes ? saved : stack_blame(stack))->location;
}

void stack_set_location(struct stack *stack, const char *location)
{
    stack->blame = location ? keep_blame(location, &(struct frame){0}) : NULL;
    stack->blamed = 0;
}

static bool holds(const char *field, const char *text)
{
    return field && strcasestr(field, text);
}

bool stack_matches(struct stack *stack, const char *text)
{
    stack_borrow(stack);
    vec_each (frame, stack_frames(stack))
        if (holds(frame->function, text) || holds(frame->file, text) ||
            (frame->module && holds(text_basename(frame->module), text)))
            return true;
    return holds(stack_location(stack), text);
}

bool blame_skip(const char *pattern, struct error *err)
{
    regex_t regex;
    scoped_free char *all =
        pattern ? xasprintf("%s%s(%s)", skipping.pattern ?: "", skipping.pattern ? "|" : "", pattern) : NULL;
    if (pattern && !regex_compile(pattern, &regex, err)) // alone, so that an error quotes what was typed
        return false;
    if (pattern)
        regfree(&regex);
    if (all && !regex_compile(all, &regex, err))
        return false;
    if (skipping.pattern)
        regfree(&skipping.regex);
    free(skipping.pattern);
    if ((skipping.pattern = TAKE(all)))
        skipping.regex = regex;
    changes++;
    return true;
}

const char *blame_skipped(void)
{
    return skipping.pattern;
}

uint32_t blame_changes(void)
{
    return changes;
}
