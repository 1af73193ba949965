// The reader of Java frames and Go's table of functions, on memory that holds anything.
#include "unit.h"

#include "agent/stacks/reader.h"
#include "go/functions.h"
#include "jvm/layout.h"

#include <string.h>
#include <sys/mman.h>

#define PAGE 4096UL
#define WORDS (PAGE / sizeof(uint64_t))
#define ROUNDS 20000
#define FRAMES 8

bool jvm_script_next(struct script_walk *walk);
void jvm_script_describe(const struct script_walk *walk, struct script_name *name);

// Between two pages that cannot be read.
static uint64_t *page;

static int map_page(__attribute__((unused)) void **fixture)
{
    page = (uint64_t *)mmap(NULL, 3 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + WORDS;
    return mprotect(page, PAGE, PROT_READ | PROT_WRITE);
}

static bool is_in_page(uint64_t address)
{
    return address - (uintptr_t)page < PAGE;
}

static uint64_t some_address(uint64_t *seed)
{
    return (uintptr_t)&page[next_random(seed) % WORDS];
}

static uint64_t get_specific(__attribute__((unused)) uint32_t key)
{
    return (uintptr_t)page;
}

static struct jvm_facts some_facts(uint64_t *seed)
{
    struct jvm_facts facts = {(uintptr_t)get_specific, some_address(seed), page[0],    some_address(seed),
                              some_address(seed),      some_address(seed), .anchor = 0};
    for (size_t at = offsetof(struct jvm_facts, anchor); at < sizeof facts; at += sizeof(uint16_t))
        memcpy((char *)&facts + at, &(uint16_t){next_random(seed) % 8 * 8}, sizeof(uint16_t));
    facts.thread_state = PAGE / 2;
    page[WORDS / 2] = 4; // in native code
    return facts;
}

TEST(the_java_reader_stays_within_what_can_be_read)
{
    static const uint64_t known_pages[KNOWN_PAGES];
    uint64_t seed = 1, described = 0;
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < WORDS; i++) {
            uint64_t choice = next_random(&seed);
            page[i] =
                choice % 8 ? some_address(&seed) & ~(choice & 16 ? 0xff8ULL : 0) : choice >> (choice >> 58);
        }
        struct jvm_facts facts = some_facts(&seed);
        if (round % 2) // an index that leads to a symbol
            page[facts.name_index / 8] = next_random(&seed) % 16;
        struct script_walk walk = {.facts = &facts, .readable = is_in_page, .known_pages = known_pages};
        for (int frame = 0; frame < FRAMES && jvm_script_next(&walk); frame++, described++) {
            struct script_name name = {0};
            jvm_script_describe(&walk, &name);
            size_t file = strlen(name.text);
            assert_in_range(name.size, 2, sizeof name.text);
            assert_int_equal(name.size, file + strlen(name.text + file + 1) + 2);
        }
    }
    assert_true(described > 20);
}

TEST(a_damaged_go_table_gives_text_from_the_file_or_none)
{
    static const struct go_layout layout = {.func = {43}, .inlined = {16, 4, 8}};
    uint32_t *numbers = (uint32_t *)page;
    uint64_t seed = 1, named = 0;
    elf_version(EV_CURRENT);
    memset(page, 0, PAGE);
    struct module module = {.elf = elf_memory((char *)page, PAGE)};
    vec_push(&module.segments, (Elf64_Phdr){.p_type = PT_LOAD, .p_filesz = 2 * PAGE});
    struct go_functions functions = {.module = &module, .layout = &layout, .count = 1000};
    for (int round = 0; round < ROUNDS / 10; round++) {
        for (size_t i = 0; i < PAGE / sizeof *numbers; i++)
            numbers[i] = (uint32_t)next_random(&seed) >> (next_random(&seed) % 8 ? 20 : 0);
        scoped_vec frame_list frames = {0};
        go_function_named(&functions, "runtime.main");
        for (int tries = 0; tries < FRAMES; tries++)
            go_frames_append(&functions, next_random(&seed) % PAGE, true, &frames);
        vec_each (frame, &frames) {
            named += frame->function != NULL;
            assert_true(!frame->function || is_in_page((uintptr_t)strchr(frame->function, 0)));
            assert_true(!frame->file || is_in_page((uintptr_t)strchr(frame->file, 0)));
        }
    }
    assert_true(named > 100);
    elf_end(module.elf);
    vec_deinit(&module.segments);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_java_reader_stays_within_what_can_be_read),
        cmocka_unit_test(a_damaged_go_table_gives_text_from_the_file_or_none),
    };
    return cmocka_run_group_tests(tests, map_page, NULL);
}
