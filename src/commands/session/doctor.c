#include "commands/session/doctor.h"
#include "allocators/find.h"

#include "allocators/allocator.h"
#include "base/text.h"
#include "base/units.h"
#include "inject/remote.h"
#include "inject/transfers/resume.h"
#include "pages/faults.h"
#include "proc/access.h"
#include "proc/pagemap.h"
#include "runtime/runtime.h"
#include "runtime/unseen_runtimes.h"
#include "symbols/debug_info.h"
#include "symbols/debuginfod.h"
#include "symbols/package.h"
#include "symbols/symbolizer.h"
#include "trace/allowance.h"
#include "trace/install/preflight.h"
#include "trace/installed_agent.h"

#include <linux/capability.h>
#include <string.h>

#define LINE_PROBES 16
#define BLOCKED "blocked"
#define ALLOWED "the agent may hold %s, and samples if it needs more"
#define NO_TRACING "no sites, trim or thread stacks"

static const struct column columns[] = {
    {.key = "check", .title = "CHECK", .type = COLUMN_TEXT, .help = "what was looked at"},
    {.key = "state", .title = "STATE", .type = COLUMN_TEXT, .help = "ok, limited, or blocked"},
    {.key = "finding", .title = "FINDING", .type = COLUMN_TEXT, .help = "what was found"},
    {.key = "cost", .title = "COST", .type = COLUMN_TEXT, .help = "what you lose by it"},
    {.key = "remedy", .title = "REMEDY", .type = COLUMN_TEXT, .help = "what mends it"},
};

static void fine(struct table *table, const char *check, const char *finding)
{
    TABLE_ROW(table, TEXT(check), TEXT("ok"), TEXT(finding));
}

static void flawed(struct table *table, const char *check, const char *state, const char *finding,
                   const char *cost, const char *remedy)
{
    TABLE_ROW(table, TEXT(check), TEXT(state), TEXT(finding), TEXT(cost), TEXT(remedy));
}

static void failed(struct table *table, const char *check, const char *state, const struct error *err,
                   const char *cost)
{
    flawed(table, check, state, table_copy_text(table, err->cause), cost,
           *err->remedy ? table_copy_text(table, err->remedy) : NULL);
}

static void check_machine(struct table *table)
{
    struct error err;
    bool capable = access_capable(CAP_SYS_PTRACE);
    int yama = access_yama_scope();
    if (capable)
        fine(table, "permissions", "we have CAP_SYS_PTRACE");
    else
        flawed(table, "permissions", "limited", "we are an ordinary user",
               "only your own processes, and no seccomp filter can be read", "sudo meminspect ...");
    const char *scope = table_text(table, "kernel.yama.ptrace_scope is %d", yama);
    if (yama >= 3)
        flawed(table, "yama", BLOCKED, scope, NO_TRACING,
               "set kernel.yama.ptrace_scope=1 in /etc/sysctl.d, and reboot");
    else if (yama && !capable)
        flawed(table, "yama", yama == 2 ? BLOCKED : "limited", scope,
               yama == 2 ? NO_TRACING : "only `meminspect run`, and processes that opt in",
               "sudo meminspect ..., or: sudo sysctl kernel.yama.ptrace_scope=0");
    else
        fine(table, "yama",
             yama ? table_text(table, "%s, which our privilege overrides", scope) : "it restricts nothing");
    if (pagemap_shows_frames())
        fine(table, "frame numbers", "pagemap shows them");
    else
        flawed(table, "frame numbers", "limited", "pagemap hides them without CAP_SYS_ADMIN",
               "sharing tells private from shared, but not with whom; no dumps", "sudo meminspect ...");
    if (faults_available(&err))
        fine(table, "perf", "page-fault events are available");
    else
        failed(table, "perf", "limited", &err, "`cow` finds copied pages, but not their source lines");
}

// A program that was built without -g still has the lines of any library that was linked into it with them.
static bool has_lines_throughout(struct module *module)
{
    uint64_t start = 0, size = 0, found = 0;
    SCOPED(symbolizer_deinit) struct symbolizer symbolizer = {0};
    if (!module_section(module, ".text", &start, &size))
        return debug_info_has_lines(module);
    for (uint64_t i = 0; i < LINE_PROBES; i++) {
        scoped_vec frame_list frames = {0};
        symbolizer_append(&symbolizer, module, start + size / LINE_PROBES * i + 1, &frames);
        found += frames.items[0].line > 0;
    }
    return found >= LINE_PROBES / 4;
}

static void check_symbols(struct table *table, struct module *module)
{
    const char *name = table_copy_text(table, text_basename(module->path));
    if (has_lines_throughout(module)) {
        fine(table, "symbols", table_text(table, "%s has lines", name));
        return;
    }
    scoped_free char *package = package_with_debug_files(module->path);
    const char *server = debuginfod_is_set() ? "install debuginfod, for debuginfod-find"
                                             : "set DEBUGINFOD_URLS to your distribution's server";
    bool named = module_symtab(module)->complete || debug_info_symtab(module)->complete;
    const char *lines = debug_info_has_lines(module) ? "lines for little of its code" : "no line numbers";
    flawed(table, "symbols", "limited",
           table_text(table, "%s has %s", name, named ? lines : "only its exported names"),
           named ? "functions, but no files or lines" : "its other functions show as module+offset",
           package ? table_text(table, "sudo apt install %s, or %s", package, server)
                   : table_text(table, "build it with -g, or %s", server));
}

static void check_runtime(struct table *table, const struct modules *modules)
{
    const struct unseen_runtime *unseen = unseen_runtime_find(modules);
    if (unseen)
        flawed(table, "runtime", "limited", unseen->invisible,
               "its objects have no types, holders or sites, and `leaks` misses them", unseen->remedy);
}

static void check_agent(struct table *table, struct modules *modules)
{
    const struct process *process = modules->process;
    scoped_installed_agent struct installed_agent installed;
    scoped_vec allocator_list allocators = {0};
    struct error err;
    runtimes_find_allocators(modules, &allocators);
    check_runtime(table, modules);
    if (!installed_agent_read(&installed, process, &modules->memory, &err))
        failed(table, "allocator", BLOCKED, &err, "no sites");
    else if (installed.image_base)
        fine(table, "allocator",
             table_text(table, "%s; an agent is in it, which `meminspect detach %d` removes",
                        installed.manifest->allocator, process->pid));
    else if (runtime_without_malloc(modules))
        fine(table, "allocator", "it has no malloc; its runtime has all of the heap");
    else if (!preflight_patches(modules, &allocators, &err))
        flawed(table, "allocator", BLOCKED, table_copy_text(table, error_text(&err).text),
               "no sites; the read-only reports work",
               allocators.count ? NULL : "if it has a malloc, keep the program's symbols: do not strip it");
    else
        fine(table, "allocator",
             table_text(table, "%s, and its entries can be patched", allocators.items[0].type->name));
    struct agent_size size;
    struct layout_needs needs = {.modules = (uint32_t)modules->loaded.count};
    if (!allowance_choose_size(&size, modules, &needs, 0, false, &err) && !installed.image_base)
        failed(table, "headroom", BLOCKED, &err, "no sites");
    else if (limits_memory(process).unknown)
        flawed(
            table, "headroom", "limited", "its memory limit is unknown: its cgroup cannot be seen from here",
            table_text(table, ALLOWED, format_size((double)size.memory_limit).text), "--memory-limit SIZE");
    else
        fine(table, "headroom", table_text(table, ALLOWED, format_size((double)size.memory_limit).text));
    vec_each (module, &modules->loaded)
        if ((*module)->executable || (allocators.count && *module == allocators.items[0].module) ||
            *module == allocators_presume_glibc(modules).module)
            check_symbols(table, *module);
}

static void check_process(struct table *table, const struct process *process)
{
    struct error err;
    struct modules modules;
    if (!preflight_ptrace(process, &err) || !modules_init(&modules, process, &err)) {
        failed(table, "attach", BLOCKED, &err, NO_TRACING);
        return;
    }
    if (!modules.loaded.count) {
        flawed(table, "attach", BLOCKED, "it is not a " CPU_NAME " program", NO_TRACING, NULL);
    } else {
        struct remote_access access;
        if (remote_access_init(&access, &modules, false, &err))
            fine(table, "attach", "we may trace it");
        else
            failed(table, "attach", BLOCKED, &err, "no sites or trim");
        remote_access_deinit(&access);
        if (preflight_seccomp(process, &err))
            fine(table, "seccomp", "no filter stands in our way");
        else
            failed(table, "seccomp", BLOCKED, &err, "no sites or trim");
        check_agent(table, &modules);
    }
    modules_deinit(&modules);
    resume_leave(process);
}

bool doctor_examine(const struct process *process, struct table *table)
{
    table->report = "doctor";
    table->pid = process ? process->pid : 0;
    table->full = true;
    table_add_columns(table, columns, COUNT_OF(columns));
    check_machine(table);
    if (process)
        check_process(table, process);
    for (size_t row = 0; row < table_rows(table); row++)
        if (strcmp(table_row(table, row)[1].text, BLOCKED) == 0)
            return false;
    return true;
}
