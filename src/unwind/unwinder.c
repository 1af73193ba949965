// A burst of page faults brings a sample every few microseconds, which is too fast to search the tables for
// each frame. So libunwind is asked once for each address, and its answer kept as a rule.
#include "unwind/unwinder.h"

#include "arch/signal_context.h"
#include "unwind/tables.h"

#include <libunwind-ptrace.h>
#include <string.h>

struct rule {
    uint64_t address;
    bool in_agent, in_signal_return, has_cleanups;
    void *state; // libunwind's; NULL if there is no unwind data, since a guess may be a wrong frame
};

struct unwinder {
    struct modules *modules;
    struct unwind_tables tables;
    unw_addr_space_t space;
    struct map rules; // by address
    // Of the walk that is under way.
    struct registers regs;
    const struct stack_sample *sample; // or NULL
};

// libunwind hands an accessor whichever of its own contexts it is working with.
static __thread struct unwinder *current;

#define UNUSED __attribute__((unused))

static int find_proc_info(unw_addr_space_t space, unw_word_t address, unw_proc_info_t *info,
                          int need_unwind_info, void *argument)
{
    return unwind_tables_find(&current->tables, space, address, info, need_unwind_info, argument);
}

static int no_dynamic_tables(UNUSED unw_addr_space_t space, UNUSED unw_word_t *list, UNUSED void *argument)
{
    return -UNW_ENOINFO;
}

static bool read_stack(uint64_t address, uint64_t *word)
{
    const struct stack_sample *sample = current->sample;
    if (!sample)
        return space_read(&current->tables.space, address, word, sizeof *word);
    uint64_t offset = address - registers_sp(&sample->regs);
    if (offset > sample->size || sample->size - offset < sizeof *word)
        return false;
    memcpy(word, sample->bytes + offset, sizeof *word);
    return true;
}

// In an epilogue a register is restored already, and its slot is below the stack pointer, outside a copy.
static bool read_popped(uint64_t address, uint64_t *word)
{
    uint64_t depth = registers_sp(&current->regs) - address;
    return depth && depth <= RED_ZONE_BYTES && registers_by_number(&current->regs, CPU_FRAME_POINTER, word);
}

static int access_memory(UNUSED unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write,
                         UNUSED void *argument)
{
    return !write && ((current->sample && read_stack(address, value)) ||
                      unwind_tables_read(&current->tables, address, value) ||
                      (current->sample ? read_popped(address, value) : read_stack(address, value)))
               ? 0
               : -UNW_EINVAL;
}

static int access_register(UNUSED unw_addr_space_t space, unw_regnum_t number, unw_word_t *value, int write,
                           UNUSED void *argument)
{
    return !write && registers_by_number(&current->regs, number, value) ? 0 : -UNW_EBADREG;
}

struct unwinder *unwinder_create(struct modules *modules)
{
    unw_accessors_t accessors = _UPT_accessors;
    accessors.find_proc_info = find_proc_info;
    accessors.get_dyn_info_list_addr = no_dynamic_tables;
    accessors.access_mem = access_memory;
    accessors.access_reg = access_register;
    struct unwinder *unwinder = xcalloc(1, sizeof *unwinder);
    unwinder->modules = modules;
    unwinder->space = unw_create_addr_space(&accessors, 0);
    unwind_tables_open(&unwinder->tables, modules);
    return unwinder;
}

static void forget_rules(struct unwinder *unwinder)
{
    map_each (slot, &unwinder->rules) {
        free(((struct rule *)slot->value)->state);
        free(slot->value);
    }
    map_deinit(&unwinder->rules);
}

void unwinder_destroy(struct unwinder *unwinder)
{
    if (!unwinder)
        return;
    forget_rules(unwinder);
    unwind_tables_deinit(&unwinder->tables);
    if (unwinder->space)
        unw_destroy_addr_space(unwinder->space);
    free(unwinder);
}

const struct modules *unwinder_modules(const struct unwinder *unwinder)
{
    return unwinder->modules;
}

static uint64_t loaded_key(const struct modules *modules)
{
    return map_hash(0, modules->loaded.items, modules->loaded.count * sizeof(struct module *));
}

void unwinder_refresh(struct unwinder *unwinder)
{
    uint64_t before = loaded_key(unwinder->modules);
    if (memory_is_gone(&unwinder->modules->memory))
        return;
    bool agent_moved = unwind_tables_open(&unwinder->tables, unwinder->modules);
    modules_update(unwinder->modules, &unwinder->tables.space.smaps.maps, ERROR_LOGGED);
    if (agent_moved || loaded_key(unwinder->modules) != before)
        forget_rules(unwinder);
}

static int keep_state(void *context, void *state, size_t size, unw_word_t start, unw_word_t end)
{
    struct rule *rule = context;
    if (start <= rule->address && rule->address < end && !rule->state)
        rule->state = memcpy(xmalloc(size), state, size);
    return 0;
}

// Before a process's first handler has returned, that page may not be resident.
static bool is_signal_return(struct unwinder *unwinder, uint64_t address)
{
    char code[sizeof SIGNAL_RETURN_CODE - 1];
    struct module *module = modules_at(unwinder->modules, address);
    uint64_t start = 0, size = 0;
    size_t held = 0;
    const char *text = module && module_section(module, ".text", &start, &size)
                           ? module_section_bytes(module, ".text", &held)
                           : NULL;
    if (text && held >= sizeof code && address - start <= held - sizeof code)
        return memcmp(text + (address - start), SIGNAL_RETURN_CODE, sizeof code) == 0;
    return space_read(&unwinder->tables.space, address, code, sizeof code) &&
           memcmp(code, SIGNAL_RETURN_CODE, sizeof code) == 0;
}

static void learn(struct unwinder *unwinder, struct rule *rule)
{
    struct registers walking = unwinder->regs;
    unw_cursor_t cursor;
    unw_proc_info_t info;
    registers_set_pc(&unwinder->regs, rule->address);
    rule->in_agent = unwind_tables_in_agent(&unwinder->tables, rule->address);
    if (unw_get_proc_info_by_ip(unwinder->space, rule->address, &info, unwinder) == 0 &&
        unw_init_remote(&cursor, unwinder->space, unwinder) == 0 &&
        unw_reg_states_iterate(&cursor, keep_state, rule) >= 0) {
        rule->has_cleanups = info.lsda != 0;
        rule->in_signal_return = unw_is_signal_frame(&cursor) > 0;
    }
    if (signal_registers_offset && !rule->state)
        rule->in_signal_return = is_signal_return(unwinder, rule->address + 1);
    unwinder->regs = walking;
}

static const struct rule *rule_at(struct unwinder *unwinder, uint64_t address)
{
    struct rule *rule = map_get(&unwinder->rules, address);
    if (!rule) {
        map_put(&unwinder->rules, address, rule = xcalloc(1, sizeof *rule));
        rule->address = address;
        learn(unwinder, rule);
    }
    return rule;
}

struct range unwinder_function(struct unwinder *unwinder, uint64_t address)
{
    unw_proc_info_t info;
    current = unwinder;
    if (!unwinder->space || unw_get_proc_info_by_ip(unwinder->space, address, &info, unwinder) != 0)
        return (struct range){0};
    return (struct range){info.start_ip, info.end_ip};
}

static bool is_in_section(struct module *module, const char *name, uint64_t address)
{
    uint64_t start = 0, size = 0;
    return module && module_section(module, name, &start, &size) && address - start < size;
}

// With a link register, linkers write no unwind data for the PLT. Its stubs change nothing, so go on from
// their caller.
static uint64_t leave_plt(struct unwinder *unwinder, struct backtrace *trace)
{
    uint64_t pc = registers_pc(&unwinder->regs), link = 0;
    struct module *module = modules_at(unwinder->modules, pc);
    if (!CPU_HAS_LINK_REGISTER || rule_at(unwinder, pc)->state ||
        !(is_in_section(module, ".plt", pc) || is_in_section(module, ".iplt", pc)) ||
        !registers_by_number(&unwinder->regs, CPU_RETURN_COLUMN, &link))
        return pc + 1;
    trace->stack_pointers[trace->count] = registers_sp(&unwinder->regs);
    trace->addresses[trace->count++] = pc + 1;
    link = registers_return_address(&unwinder->regs, link);
    registers_set_pc(&unwinder->regs, link);
    return link;
}

// Starts afresh from the registers that the kernel has saved for a handler.
static bool step_over_signal(struct unwinder *unwinder, unw_cursor_t *cursor)
{
    uint64_t general[sizeof(struct user_regs_struct) / sizeof(uint64_t)];
    unw_word_t sp;
    if (unw_get_reg(cursor, UNW_REG_SP, &sp) != 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(general); i++)
        if (!read_stack(sp + signal_registers_offset + i * sizeof *general, &general[i]))
            return false;
    unwinder->regs = registers_from_core(general);
    return unw_init_remote(cursor, unwinder->space, unwinder) == 0;
}

// As unw_step().
static int step(struct unwinder *unwinder, const struct rule *rule, unw_cursor_t *cursor)
{
    if (rule->state)
        return unw_apply_reg_state(cursor, rule->state);
    return rule->in_signal_return && step_over_signal(unwinder, cursor) ? 1 : -UNW_ENOINFO;
}

static void walk(struct unwinder *unwinder, struct backtrace *trace)
{
    unw_cursor_t cursor;
    current = unwinder;
    memset(&trace->count, 0, sizeof *trace - offsetof(struct backtrace, count));
    if (!unwinder->space)
        return;
    const struct registers first = unwinder->regs;
    unw_word_t address = leave_plt(unwinder, trace);
    if (unw_init_remote(&cursor, unwinder->space, unwinder) != 0)
        return;
    for (size_t steps = trace->count; address > 1 && !(trace->cut = steps == BACKTRACE_MAX); steps++) {
        const struct rule *rule = rule_at(unwinder, address - 1);
        trace->in_agent |= rule->in_agent;
        trace->in_signal_handler |= rule->in_signal_return;
        trace->has_cleanups |= rule->has_cleanups;
        if (!rule->in_agent) {
            unw_get_reg(&cursor, UNW_REG_SP, &trace->stack_pointers[trace->count]);
            trace->addresses[trace->count++] = address;
        }
        int more = step(unwinder, rule, &cursor);
        if (more <= 0 || unw_get_reg(&cursor, UNW_REG_IP, &address) != 0 || !address) {
            trace->complete = more >= 0;
            trace->cut = more < 0 && (rule->state || rule->in_signal_return);
            return;
        }
        address = registers_return_address(&first, address) + rule->in_signal_return;
    }
}

void unwind_thread(struct unwinder *unwinder, const struct registers *regs, struct backtrace *trace)
{
    unwinder->regs = *regs;
    unwinder->sample = NULL;
    space_forget_all(&unwinder->tables.space);
    walk(unwinder, trace);
}

void unwind_sample(struct unwinder *unwinder, const struct stack_sample *sample, struct backtrace *trace)
{
    unwinder->regs = sample->regs;
    unwinder->sample = sample;
    walk(unwinder, trace);
}
