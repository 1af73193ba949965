// A burst of faults brings a sample every few microseconds, which is too fast to evaluate DWARF for each
// frame. So libdw is asked once for each address, and its answer kept as a small rule.
#include "unwind/unwinder.h"

#include "base/clock.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <string.h>
#include <ucontext.h>

#define DWARF_BP 6
#define DWARF_SP 7
#define DWARF_IP 16
#define REFRESH_MS 200

// Where the caller's stack pointer, the canonical frame address, is.
enum base {
    BASE_NONE, // the outermost frame, or one that we cannot follow
    BASE_SP,
    BASE_BP,
    BASE_AT_BP,  // in a word near rbp, in a function that realigns its stack
    BASE_SIGNAL, // in the ucontext at rsp
};

struct rule {
    const struct module *module;
    bool in_agent;
    enum base base;
    int64_t offset;
    int64_t bp_offset; // of the caller's rbp from the frame address; 0 if it is still in the register
};

static Dwarf_CFI *table_of(struct unwinder *unwinder, struct module *module)
{
    Dwarf_CFI *table = map_get(&unwinder->tables, (uintptr_t)module);
    if (table)
        return table;
    if (!module->opened)
        module_section(module, ".eh_frame", &(uint64_t){0}, &(uint64_t){0}); // opens its file
    table = module->elf ? dwarf_getcfi_elf(module->elf) : NULL;
    if (table)
        map_put(&unwinder->tables, (uintptr_t)module, table);
    return table;
}

bool unwinder_init(struct unwinder *unwinder, const struct process *process, struct error *err)
{
    *unwinder = (struct unwinder){0};
    if (!modules_init(&unwinder->modules, process, err))
        return false;
    // Now, and not in the first burst; and a short-lived process may be gone by then.
    vec_each (module, &unwinder->modules.loaded)
        table_of(unwinder, *module);
    scoped_maps struct maps maps;
    if (maps_read(&maps, process, &(struct error){0}))
        agent_frames_refresh(&unwinder->agent, &maps, &unwinder->modules.memory);
    return true;
}

static void forget_rules(struct unwinder *unwinder)
{
    map_each (rule, &unwinder->rules)
        free(rule->value);
    map_deinit(&unwinder->rules);
}

void unwinder_deinit(struct unwinder *unwinder)
{
    forget_rules(unwinder);
    map_each (table, &unwinder->tables)
        dwarf_cfi_end(table->value);
    map_deinit(&unwinder->tables);
    agent_frames_deinit(&unwinder->agent);
    modules_deinit(&unwinder->modules);
}

static void reduce(Dwarf_Frame *frame, struct rule *rule)
{
    Dwarf_Op room[3], *ops = NULL;
    size_t count = 0;
    bool is_signal = false;
    if (dwarf_frame_info(frame, NULL, NULL, &is_signal) >= 0 && is_signal) {
        rule->base = BASE_SIGNAL;
        return;
    }
    if (dwarf_frame_register(frame, DWARF_IP, room, &ops, &count) != 0 || !count)
        return;
    if (dwarf_frame_register(frame, DWARF_BP, room, &ops, &count) == 0 && count == 2 &&
        ops[0].atom == DW_OP_call_frame_cfa && ops[1].atom == DW_OP_plus_uconst)
        rule->bp_offset = (int64_t)ops[1].number;
    if (dwarf_frame_cfa(frame, &ops, &count) != 0)
        return;
    if (count == 1 && ops[0].atom == DW_OP_bregx &&
        (ops[0].number == DWARF_SP || ops[0].number == DWARF_BP)) {
        rule->base = ops[0].number == DWARF_SP ? BASE_SP : BASE_BP;
        rule->offset = (int64_t)ops[0].number2;
    } else if (count == 2 && ops[0].atom == DW_OP_breg0 + DWARF_BP && ops[1].atom == DW_OP_deref) {
        rule->base = BASE_AT_BP;
        rule->offset = (int64_t)ops[0].number;
    }
}

static const struct rule *rule_at(struct unwinder *unwinder, uint64_t address)
{
    struct rule *rule = map_get(&unwinder->rules, address);
    if (rule)
        return rule;
    struct module *module = modules_at(&unwinder->modules, address);
    rule = xcalloc(1, sizeof *rule);
    rule->module = module;
    Dwarf_CFI *table = module ? table_of(unwinder, module) : NULL;
    scoped_free Dwarf_Frame *frame = module ? NULL : agent_frames_at(&unwinder->agent, address);
    rule->in_agent = frame != NULL;
    if (rule->in_agent || (table && dwarf_cfi_addrframe(table, address - module->bias, &frame) == 0))
        reduce(frame, rule);
    map_put(&unwinder->rules, address, rule);
    return rule;
}

static uint64_t loaded_key(const struct modules *modules)
{
    return map_hash(0, modules->loaded.items, modules->loaded.count * sizeof(struct module *));
}

static void update(struct unwinder *unwinder, const struct maps *maps)
{
    uint64_t before = loaded_key(&unwinder->modules);
    if (modules_update(&unwinder->modules, maps, &(struct error){0}) &&
        loaded_key(&unwinder->modules) != before)
        forget_rules(unwinder);
    if (agent_frames_refresh(&unwinder->agent, maps, &unwinder->modules.memory))
        forget_rules(unwinder);
}

// Libraries and the agent come and go. Looking for that costs a read of the mappings, so it is done only now
// and then.
static void refresh(struct unwinder *unwinder)
{
    uint64_t began_ms = clock_now_ms();
    if (began_ms < unwinder->refreshed_ms + REFRESH_MS || memory_is_gone(&unwinder->modules.memory))
        return;
    scoped_maps struct maps maps;
    if (maps_read(&maps, unwinder->modules.process, &(struct error){0}))
        update(unwinder, &maps);
    unwinder->refreshed_ms = began_ms + 20 * (clock_now_ms() - began_ms); // later, the slower it is
}

struct registers {
    uint64_t ip, sp, bp; // `ip` as in struct code_address
};

static bool load(const struct stack_sample *sample, uint64_t address, uint64_t *word)
{
    uint64_t at = address - sample->sp;
    if (at > sample->size || sample->size - at < sizeof *word)
        return false;
    memcpy(word, sample->bytes + at, sizeof *word);
    return true;
}

static bool step_out_of_signal(const struct stack_sample *sample, struct registers *now)
{
    uint64_t saved = now->sp + offsetof(ucontext_t, uc_mcontext.gregs);
    bool ok = load(sample, saved + REG_RIP * sizeof(greg_t), &now->ip) &&
              load(sample, saved + REG_RSP * sizeof(greg_t), &now->sp) &&
              load(sample, saved + REG_RBP * sizeof(greg_t), &now->bp);
    now->ip++;
    return ok;
}

// False if the copy ends too soon.
static bool step(const struct stack_sample *sample, const struct rule *rule, struct registers *now)
{
    if (rule->base == BASE_SIGNAL)
        return step_out_of_signal(sample, now);
    uint64_t frame = (rule->base == BASE_SP ? now->sp : now->bp) + (uint64_t)rule->offset;
    if (rule->base == BASE_AT_BP && (!load(sample, frame, &frame) || !load(sample, now->bp, &now->bp)))
        return false;
    // In an epilogue the slot is already below the stack pointer, and the register restored.
    if (rule->bp_offset)
        load(sample, frame + (uint64_t)rule->bp_offset, &now->bp);
    bool rises = frame > now->sp;
    now->sp = frame;
    return rises && load(sample, frame - sizeof now->ip, &now->ip);
}

size_t unwinder_walk(struct unwinder *unwinder, const struct stack_sample *sample,
                     struct code_address *frames, size_t limit, bool *cut)
{
    refresh(unwinder);
    struct registers now = {.ip = sample->ip + 1, .sp = sample->sp, .bp = sample->bp};
    size_t count = 0;
    for (*cut = false; now.ip > 1 && !*cut;) {
        const struct rule *rule = rule_at(unwinder, now.ip - 1);
        if (!rule->in_agent)
            frames[count++] = (struct code_address){.address = now.ip, .module = rule->module};
        if (rule->base == BASE_NONE)
            break;
        *cut = count == limit || !step(sample, rule, &now);
    }
    return count;
}
