// The parts of the agent that stand alone, built as ordinary code.
#include "unit.h"

#include <stdlib.h>

#include "agent/counting/blocks.h"
#include "agent/counting/poisson.h"
#include "agent/stacks/cfi.h"
#include "agent/stacks/reading.h"

#include "base/page.h"
#include "trace/layout.h"

#include <math.h>
#include <string.h>

struct agent_config config;
struct agent_state state;

static void create_region(void)
{
    config.settings.layout = layout_for_region(16 * MIB, 1, false);
    config.settings.region = aligned_alloc(PAGE_BYTES_MIN, LAYOUT.size);
    memset(REGION, 0, LAYOUT.size);
    REGION->budget.granted = LAYOUT.memory_limit;
}

TEST(the_block_table_agrees_with_an_array)
{
    static uint64_t sizes[1 << 16];
    struct thread threads[2] = {0};
    create_region();
    for (uint64_t seed = 1, round = 0; round < 500000; round++) {
        uint64_t random = next_random(&seed), index = round % 2 ? random % 64 : random % COUNT_OF(sizes);
        uint64_t key = 0x7f0000000000 + (index % 2 ? index * 8 : index << 20);
        struct thread *thread = &threads[random >> 63];
        struct block found = blocks_remove_for(thread, key);
        assert_int_equal(found.where ? block_size(found) : 0, sizes[index]);
        sizes[index] = random >> 60 & 3 ? (random >> 20) % BLOCK_SIZE_MAX + 1 : 0;
        assert_true(!sizes[index] || blocks_insert_for(thread, key, block_make(key, 5, sizes[index], 0)));
    }
    assert_true(REGION->usage.nodes > 0);
    free(REGION);
}

TEST(the_smallest_blocks_side_by_side_all_find_a_slot)
{
    create_region();
    for (int sampled = 0; sampled < 2; sampled++) {
        uint64_t start = 0x7f0000000000, end = start + MIB;
        for (uint64_t key = start; key < end; key += 8)
            assert_true(blocks_insert(key, sampled, block_make(key, 5, 8, (uint32_t)key)));
        for (uint64_t key = start; key < end; key += 8)
            assert_int_equal(blocks_remove(key, sampled).born, (uint32_t)key);
    }
    free(REGION);
}

TEST(sampling_follows_its_formulas)
{
    for (uint64_t seed = 2, round = 0; round < 20000; round++) {
        uint64_t mean = (next_random(&seed) >> (32 + round % 22)) + 1024,
                 size = (next_random(&seed) >> (34 + round % 29)) + 1;
        double expected = (double)size / -expm1(-(double)size / (double)mean);
        assert_true(fabs((double)poisson_weight(size, mean).bytes / expected - 1) < 1e-3);
        uint64_t random = next_random(&seed);
        assert_true(fabs((double)poisson_gap(mean, random) + log((double)random / 0x1p64) * (double)mean) <=
                    1 + 1e-6 * (double)mean);
    }
}

static bool readable(uint64_t address)
{
    return address != 0;
}

// A common entry, and one for the 16 bytes that follow: push %rbp; mov %rsp, %rbp; ...
// clang-format off
static const uint8_t frames[] = {
    20, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, CPU_RETURN_COLUMN, 1, 0x1b, // common
    0x0c, CPU_STACK_POINTER, 8, 0x80 | CPU_RETURN_COLUMN, 1, 0, 0,
    24, 0, 0, 0, 28, 0, 0, 0, 20, 0, 0, 0, 16, 0, 0, 0, 0,
    0x41, 0x0e, 16, 0x80 | CPU_FRAME_POINTER, 2, 0x43, 0x0d, CPU_FRAME_POINTER, 0, 0, 0,
};
// clang-format on

static struct cfi_rule rule_in(const uint8_t *module, uint64_t offset)
{
    uint64_t start = (uint64_t)module;
    struct cfi_tables tables = {.start = start,
                                .end = start + sizeof frames + 16,
                                .frames = start,
                                .frames_size = sizeof frames,
                                .readable = readable};
    return cfi_rule_at(&tables, start + sizeof frames + offset);
}

TEST(unwind_rules_follow_the_prologue_and_survive_damage)
{
    scoped_free uint8_t *module = xcalloc(sizeof frames + 16, 1);
    memcpy(module, frames, sizeof frames);
    struct cfi_rule entry = rule_in(module, 0), pushed = rule_in(module, 2), body = rule_in(module, 9);
    assert_true(entry.kind == CFA_SP && entry.cfa_offset == 8 && entry.bp_offset == BP_KEPT);
    assert_true(pushed.kind == CFA_SP && pushed.cfa_offset == 16 && pushed.bp_offset == -16);
    assert_true(body.kind == CFA_BP && body.cfa_offset == 16);
    assert_int_equal(rule_in(module, 16).kind, CFA_UNKNOWN);
    for (uint64_t seed = 3, round = 0; round < 50000; round++) {
        memcpy(module, frames, sizeof frames);
        for (uint64_t i = 0; i <= round % 4; i++)
            module[next_random(&seed) % sizeof frames] = (uint8_t)next_random(&seed);
        struct cfi_rule rule = rule_in(module, round % 16);
        assert_true(rule.kind != CFA_SP ||
                    rule.cfa_offset >=
                        (CPU_HAS_LINK_REGISTER ? 0 : 8)); // so a walk always moves up the stack
    }
}

// A site takes the place of a key's low bits in the cache of names, so only the others tell texts apart.
static uint64_t digest_of(const char *text, size_t size)
{
    return script_digest((uint64_t)text, size) / REGION_SITES_MAX;
}

TEST(a_digest_covers_every_byte_and_their_order)
{
    for (uint64_t seed = 5, size = 1; size <= 200; size++) {
        scoped_free char *text = xcalloc(size, 1);
        for (size_t at = 0; at < size; at++)
            text[at] = (char)next_random(&seed);
        uint64_t digest = digest_of(text, size);
        for (size_t bit = 0; bit < 8 * size; bit++) {
            text[bit / 8] ^= (char)(1 << bit % 8);
            assert_int_not_equal(digest_of(text, size), digest);
            text[bit / 8] ^= (char)(1 << bit % 8);
        }
        for (size_t at = 16; at + 16 <= size; at += 16) {
            scoped_free char *swapped = memcpy(xcalloc(size, 1), text, size);
            memcpy(swapped, text + at, 16);
            memcpy(swapped + at, text, 16);
            assert_int_not_equal(digest_of(swapped, size), digest);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_block_table_agrees_with_an_array),
        cmocka_unit_test(the_smallest_blocks_side_by_side_all_find_a_slot),
        cmocka_unit_test(sampling_follows_its_formulas),
        cmocka_unit_test(unwind_rules_follow_the_prologue_and_survive_damage),
        cmocka_unit_test(a_digest_covers_every_byte_and_their_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
