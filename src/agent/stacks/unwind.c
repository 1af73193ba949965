#include "agent/stacks/unwind.h"

#include "agent/counting/sites.h"
#include "agent/counting/throttle.h"
#include "agent/os.h"
#include "agent/stacks/depth.h"
#include "agent/stacks/known_pages.h"
#include "agent/stacks/modules.h"
#include "agent/stacks/rule.h"
#include "agent/stacks/site_cache.h"
#include "arch/go_stacks.h"

struct walk {
    uint64_t ip, sp, bp;
    uint64_t bp_slot;   // where `bp` is still to be read from; 0 if it is in `bp`
    uint64_t link_slot; // where the link register is, in a frame that a signal has interrupted; else 0
    uint64_t page;      // known to be readable
    uint64_t first_sp;
    struct cached_stack *cached_stack;
    bool cut;        // at memory that we do not know
    uint32_t checks; // above CACHED_STACK_CHECKS if this stack cannot be remembered
};

#define BP_SLOT_LOST 1
#define OUR_CALLS_DEPTH 16 // how far out a frame of our own library is looked for
#define SEARCH_FRAMES_MAX 1024
#define REREAD_BYTES_MAX (256 << 10)

// A frame pointer points at the caller's, which lies below the return address.
INLINE struct cfi_rule rule_without_table(void)
{
    return config.settings.frame_pointers
               ? (struct cfi_rule){CFA_CHAIN, .cfa_offset = 16, .bp_offset = -16, .return_offset = -8}
               : (struct cfi_rule){.kind = CFA_UNKNOWN};
}

static bool is_go_call(uint64_t ip)
{
    uint64_t code = ip - GO_CALL_CODE_BYTES;
    return GO_CALL_BREAKS_CHAIN && code % 4 == 0 && page_readable(code) && page_readable(ip - 1) &&
           go_calls_c((const uint32_t *)code);
}

static __attribute__((noinline)) union rule learn_rule(uint64_t ip)
{
    uint32_t index = modules_find(ip - 1);
    if (!index)
        return rule_pack(rule_without_table());
    const struct agent_module *module = &MODULES[index];
    struct cfi_tables tables = {
        .start = module->shared.start,
        .end = module->shared.end,
        .header = module->eh_frame_hdr,
        .frames = module->eh_frame,
        .frames_size = module->eh_frame_size,
        .readable = page_readable,
    };
    struct cfi_rule found = cfi_rule_at(&tables, ip - 1);
    if (found.kind == CFA_UNKNOWN)
        found = rule_without_table();
    if (found.kind == CFA_CHAIN && is_go_call(ip))
        found.kind = CFA_GO_CALL;
    union rule rule = rule_pack(found);
    rule.wrapper = modules_is_wrapper(module, ip - 1);
    rule.ours = module->ours != 0;
    rule.module = index;
    return rule;
}

INLINE uint64_t rule_index(uint64_t ip)
{
    return (ip ^ ip >> 15) & (IMAGE.rule_count - 1);
}

// Two places for each address, so that two hot ones do not evict each other for ever.
INLINE union rule rule_for(uint64_t ip, uint64_t generation)
{
    uint64_t key = ip | generation, index = rule_index(ip);
    struct cached_rule *rules = IMAGE_ARRAY(struct cached_rule, rules);
    struct cached_rule *first = &rules[index], *second = &rules[index ^ 1];
    union rule rule = {.word = LOAD(first->rule)};
    if (likely((LOAD(first->check) ^ rule.word) == key))
        return rule;
    rule.word = LOAD(second->rule);
    if ((LOAD(second->check) ^ rule.word) == key)
        return rule;
    rule = learn_rule(ip);
    if (first->check)
        *second = *first;
    *first = (struct cached_rule){.check = key ^ rule.word, .rule = rule.word};
    return rule;
}

// Reads a stack slot that the result depends on, and notes it in the cached stack.
INLINE bool read_slot(struct walk *walk, uint64_t address, uint64_t *value)
{
    if (unlikely((address & ~4088ULL) != walk->page)) {
        if (address % 8 || (walk->cut = !page_readable(address)))
            return false;
        walk->page = address & ~4095ULL;
    }
    *value = *(const volatile uint64_t *)address;
    uint64_t offset = address - walk->first_sp;
    if (likely(walk->checks < CACHED_STACK_CHECKS && offset <= UINT32_MAX - 8)) {
        walk->cached_stack->offsets[walk->checks] = (uint32_t)offset;
        walk->cached_stack->values[walk->checks++] = *value;
    } else {
        walk->checks = CACHED_STACK_CHECKS + 1;
    }
    return true;
}

// The frame pointer is read only when a frame needs it: in most code it is an ordinary register, and never
// the same.
INLINE bool need_bp(struct walk *walk)
{
    uint64_t slot = walk->bp_slot;
    walk->bp_slot = 0;
    if (slot)
        return read_slot(walk, slot, &walk->bp);
    if (!walk->cached_stack->bp)
        walk->cached_stack->bp = walk->bp;
    return walk->bp != 0;
}

INLINE bool step_signal(struct walk *walk)
{
    uint64_t context = walk->sp;
    walk->checks = CACHED_STACK_CHECKS + 1;
    walk->bp_slot = context + SIGNAL_FRAME_BP;
    walk->link_slot = CPU_HAS_LINK_REGISTER ? context + SIGNAL_FRAME_LINK : 0;
    if (!read_slot(walk, context + SIGNAL_FRAME_IP, &walk->ip) ||
        !read_slot(walk, context + SIGNAL_FRAME_SP, &walk->sp))
        return false;
    walk->ip++; // frames are return addresses, which lie after their instruction
    return true;
}

// A goroutine's stack moves only while it runs Go code, and this thread is the one that would run that.
INLINE bool step_go_call(struct walk *walk)
{
    uint64_t goroutine, sp, high;
    walk->checks = CACHED_STACK_CHECKS + 1;
    if (!read_slot(walk, walk->sp, &goroutine) || !read_slot(walk, walk->sp + 8, &sp) ||
        (goroutine && !read_slot(walk, goroutine + GO_STACK_HIGH, &high)))
        return false;
    sp = goroutine ? high - sp : sp;
    walk->sp = sp + GO_CALL_FRAME_BYTES;
    walk->bp = walk->sp - 8; // where Go points it
    walk->bp_slot = walk->link_slot = 0;
    return read_slot(walk, sp, &walk->ip);
}

INLINE bool step(struct walk *walk, union rule packed)
{
    const struct cfi_rule rule = rule_unpack(packed);
    uint64_t cfa = walk->sp + rule.cfa_offset;
    if (unlikely(rule.kind != CFA_SP)) {
        if (rule.kind == CFA_SIGNAL)
            return step_signal(walk);
        if (GO_CALL_BREAKS_CHAIN && rule.kind == CFA_GO_CALL)
            return step_go_call(walk);
        if (rule.kind == CFA_UNKNOWN || !need_bp(walk))
            return false;
        cfa = walk->bp + rule.cfa_offset;
        if (rule.kind == CFA_AT_BP && !read_slot(walk, cfa, &cfa))
            return false;
        // A chain of frame pointers may go on in a lower stack, and ends in 0.
        if (cfa <= walk->sp && (rule.kind != CFA_CHAIN || cfa == walk->sp || !walk->bp))
            return false;
    }
    if (rule.bp_offset < 0)
        walk->bp_slot = cfa + rule.bp_offset;
    else if (unlikely(rule.bp_offset == BP_LOST))
        walk->bp_slot = rule.kind == CFA_AT_BP ? walk->bp : BP_SLOT_LOST;
    walk->sp = cfa;
    uint64_t slot = rule.return_offset ? cfa + rule.return_offset : walk->link_slot;
    walk->link_slot = 0;
    if ((!rule.return_offset && !slot) || !read_slot(walk, slot, &walk->ip))
        return false;
    walk->ip = cpu_return_address(walk->ip);
    return true;
}

// Whether one of our own libraries is among the callers beyond the frame that `rule` is for, the `count`th.
INLINE bool is_called_by_us(struct walk *walk, union rule rule, uint64_t generation, uint32_t count)
{
    for (; count < OUR_CALLS_DEPTH && step(walk, rule) && walk->ip >= 4096 && walk->ip >> ADDRESS_BITS == 0;
         count++)
        if ((rule = rule_for(walk->ip, generation)).ours)
            return true;
    walk->cut = false;
    return false;
}

// `cached_stack` gets the slots that the result depends on, and `*checks` their number.
static uint32_t unwind(uint64_t *frames, struct cached_stack *cached, uint32_t *checks, struct caller caller,
                       uint32_t stamp)
{
    uint64_t first_ip = CALLER_IP(caller), hash = hash_kind(STAMP_KIND(stamp));
    uint64_t generation = (uint64_t)LOAD(config.settings.generation) << ADDRESS_BITS;
    struct walk walk = {.ip = first_ip,
                        .sp = caller.sp,
                        .bp = caller.bp,
                        .page = (caller.sp - 8) & ~4095ULL,
                        .first_sp = caller.sp,
                        .cached_stack = cached};
    uint32_t depth = STAMP_DEPTH(stamp) < REGION_DEPTH_MAX ? STAMP_DEPTH(stamp) : REGION_DEPTH_MAX, count = 0;

    cached->sp = cached->bp = 0;
    if (unlikely(caller.sp < config.settings.stack_low))
        pages_note_stack(caller.sp);
    for (bool located = false; walk.ip >= 4096 && walk.ip >> ADDRESS_BITS == 0;) {
        union rule rule = rule_for(walk.ip, generation);
        uint64_t frame = walk.ip | (uint64_t)rule.module << FRAME_MODULE_SHIFT;
        frames[count++] = frame;
        hash = hash_frame(hash, frame);
        located |= !rule.wrapper;
        bool is_last = depth_is_reached(depth, count, located);
        if (unlikely(rule.ours) || (is_last && unlikely(config.settings.has_our_library) &&
                                    is_called_by_us(&walk, rule, generation, count))) {
            *checks = walk.checks;
            return SITE_OURS;
        }
        if (is_last || !step(&walk, rule))
            break;
    }
    if (unlikely(walk.cut)) {
        frames[count++] = FRAME_CUT;
        hash = hash_frame(hash, FRAME_CUT);
    }
    if (!depth && count > 1) {
        frames += depth_zero_frame(count, MODULES[FRAME_MODULE(frames[count - 1])].starts_threads,
                                   MODULES[FRAME_MODULE(frames[count - 2])].starts_threads);
        count = 1;
        hash = hash_frame(hash_kind(STAMP_KIND(stamp)), *frames);
    }
    *checks = walk.checks;
    return sites_intern(hash, STAMP_KIND(stamp), frames, count);
}

uint32_t unwind_unbuffered(struct thread *thread, struct caller caller, uint32_t stamp)
{
    thread->cost_ns += COST_UNWIND_NS;
    uint64_t frames[REGION_DEPTH_MAX];
    struct cached_stack unused;
    return unwind(frames, &unused, &(uint32_t){0}, caller, stamp);
}

// ---- The cache of stacks. Each has two places: the one that its hash gives, and that one's neighbour.

INLINE struct cached_stack *neighbour(struct thread_buffer *buffer, struct cached_stack *cached)
{
    return &buffer->cached_stacks[(cached - buffer->cached_stacks) ^ 1];
}

static struct cached_stack *choose_place(struct thread_buffer *buffer, struct cached_stack *first,
                                         uint32_t stamp)
{
    struct cached_stack *second = neighbour(buffer, first);
    if (!first->sp || first->stamp != stamp)
        return first;
    return !second->sp || second->stamp != stamp || buffer->evictions++ % 2 ? second : first;
}

// Of the caller, and what the slots of `cached` have now. No slot that ends beyond `reach` is read.
INLINE uint64_t hash_slots(const struct cached_stack *cached, uint64_t sp, uint32_t count, uint64_t reach,
                           uint64_t *values)
{
    uint64_t sum = mix(sp ^ (uint64_t)cached->stamp << 32) + cached->ip * GOLDEN + mix(cached->bp);
    for (uint64_t i = 0; i < count; i++) {
        uint64_t offset = LOAD(cached->offsets[i]);
        values[i] =
            likely(offset + 8 <= reach) ? *(const volatile uint64_t *)(sp + offset) : cached->values[i];
        sum += values[i] * (mix(offset ^ GOLDEN) | 1);
    }
    return mix(sum);
}

INLINE bool can_reread(uint64_t sp, uint64_t reach)
{
    for (uint64_t page = (sp | 4095) + 1; page < sp + reach; page += 4096)
        if (!page_readable(page))
            return false;
    return true;
}

// Stacks that differ often keep their return addresses in the same slots. If what is in those slots now
// hashes like a stack that was unwound before, it is that stack, and no rule is needed. Otherwise gives 0.
static __attribute__((noinline)) uint32_t recognise(struct thread_buffer *buffer, struct cached_stack *cached,
                                                    uint64_t sp)
{
    // Read once: threads that share a thread pointer share the cached stack.
    uint32_t count = LOAD(cached->count), reach = LOAD(cached->reach);
    if (count > CACHED_STACK_CHECKS || reach > REREAD_BYTES_MAX || !can_reread(sp, reach))
        return 0;
    uint64_t values[CACHED_STACK_CHECKS];
    uint64_t hash = hash_slots(cached, sp, count, reach, values);
    uint32_t site = site_cache_find(SITE_CACHE_PLACES(buffer->recent_stacks, hash), hash);
    if (unlikely(!site))
        return 0;
    for (uint32_t i = 0; i < count; i += CHECKS_A_STEP)
        __builtin_memcpy(&cached->values[i], &values[i], CHECKS_A_STEP * sizeof *values);
    return cached->site = site;
}

static bool have_same_slots(const struct cached_stack *one, const struct cached_stack *other)
{
    for (uint32_t i = 0; i < one->count; i++)
        if (one->offsets[i] != other->offsets[i])
            return false;
    return one->count == other->count;
}

// Fills in the rest of a stack whose first `checks` slots unwind() has noted.
static void complete(struct cached_stack *stack, uint32_t checks)
{
    stack->reach = 0;
    for (uint32_t i = 0; i < checks; i++)
        stack->reach = stack->offsets[i] + 8 > stack->reach ? stack->offsets[i] + 8 : stack->reach;
    for (stack->count = checks; stack->count % CHECKS_A_STEP; stack->count++) {
        stack->offsets[stack->count] = stack->offsets[0];
        stack->values[stack->count] = stack->values[0];
    }
}

// Unwinds, and caches the stack: in place of `similar` if that has the same slots, else at or beside `first`.
static __attribute__((noinline)) uint32_t unwind_afresh(struct thread *thread, struct cached_stack *first,
                                                        struct cached_stack *similar, struct caller caller,
                                                        uint32_t stamp)
{
    struct thread_buffer *buffer = thread->thread_buffer;
    struct cached_stack stack;
    thread->cost_ns += COST_UNWIND_NS;
    uint32_t checks = 0, site = unwind(buffer->frames, &stack, &checks, caller, stamp);
    if (!site || checks > CACHED_STACK_CHECKS)
        return site;
    stack.ip = CALLER_IP(caller);
    stack.stamp = stamp;
    stack.site = site;
    complete(&stack, checks);
    uint64_t hash = hash_slots(&stack, caller.sp, stack.count, 0, stack.values);
    site_cache_add(SITE_CACHE_PLACES(buffer->recent_stacks, hash), hash, site);
    struct cached_stack *place =
        similar && have_same_slots(&stack, similar) ? similar : choose_place(buffer, first, stamp);
    memcpy(place, &stack, sizeof stack); // it fits no caller until it has its `sp`
    STORE(place->sp, caller.sp);
    return site;
}

// Stacks that end alike, as all do that pass through operator new, can also use different slots. Those are
// cached apart, by the first word in which they differ from `cached`.
uint32_t unwind_changed(struct thread *thread, struct cached_stack *cached, struct caller caller,
                        uint32_t stamp, uint64_t found)
{
    struct thread_buffer *buffer = thread->thread_buffer;
    struct cached_stack *first = &buffer->cached_stacks[cached_stack_index(caller.sp, found)];
    struct cached_stack *variants[] = {first, neighbour(buffer, first)};
    thread->cost_ns += COST_CHANGED_STACK_NS;
    for (unsigned i = 0; i < 2; i++) {
        if (variants[i] == cached || !cached_stack_fits(variants[i], caller, stamp))
            variants[i] = NULL;
        else if (cached_stack_holds(variants[i], caller.sp, &found))
            return variants[i]->site;
    }
    uint32_t site = recognise(buffer, cached, caller.sp);
    for (unsigned i = 0; !site && i < 2; i++)
        site = variants[i] ? recognise(buffer, variants[i], caller.sp) : 0;
    return likely(site) ? site : unwind_afresh(thread, first, cached, caller, stamp);
}

uint32_t unwind_displaced(struct thread *thread, struct cached_stack *cached, struct caller caller,
                          uint32_t stamp)
{
    struct thread_buffer *buffer = thread->thread_buffer;
    struct cached_stack *second = neighbour(buffer, cached);
    uint64_t found;
    if (cached_stack_fits(second, caller, stamp))
        return cached_stack_holds(second, caller.sp, &found)
                   ? second->site
                   : unwind_changed(thread, second, caller, stamp, found);
    return unwind_afresh(thread, cached, NULL, caller, stamp);
}

enum stack_finding unwind_search(struct caller caller, uint64_t address)
{
    uint64_t generation = (uint64_t)LOAD(config.settings.generation) << ADDRESS_BITS;
    struct cached_stack unused;
    struct walk walk = {.ip = CALLER_IP(caller),
                        .sp = caller.sp,
                        .bp = caller.bp,
                        .page = (caller.sp - 8) & ~4095ULL,
                        .cached_stack = &unused,
                        .checks = CACHED_STACK_CHECKS + 1};
    unused.bp = 0;
    if (unlikely(caller.sp < config.settings.stack_low))
        pages_note_stack(caller.sp);
    for (unsigned count = 0; count < SEARCH_FRAMES_MAX && walk.ip >= 4096 && walk.ip >> ADDRESS_BITS == 0;
         count++) {
        if (agent_holds_code(walk.ip))
            return FOUND_AGENT;
        uint64_t frame_start = walk.sp;
        union rule rule = rule_for(walk.ip, generation);
        if (rule.kind == CFA_CHAIN || rule.kind == CFA_GO_CALL || !step(&walk, rule))
            break;
        if (rule.kind != CFA_SIGNAL && frame_start < address && address <= walk.sp)
            return FOUND_ADDRESS;
    }
    return FOUND_NEITHER;
}
