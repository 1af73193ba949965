// Random sound cores read back as they were written, whole or cut short; unsound ones are refused by name.
#include "unit.h"

#include "../support/core_model.h"
#include "corefile/core.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE PAGE_BYTES_MIN
#define SEGMENTS_MAX 12
#define SEGMENT_PAGES 4
#define ROUNDS 200

struct sample {
    struct model_segment segments[SEGMENTS_MAX];
    uint64_t words[SEGMENTS_MAX][SEGMENT_PAGES * PAGE / WORD];
    struct core_model model;
};

static struct sample sample;

// Segments come in any order, and some touch. A page is all zeros, or has one word that is not.
static void invent(uint64_t *seed)
{
    memset(&sample, 0, sizeof sample);
    size_t count = 2 + next_random(seed) % (SEGMENTS_MAX - 1), turn = next_random(seed) % count;
    uint64_t address = MIB;
    for (size_t i = 0; i < count; i++) {
        size_t index = (i + turn) % count, pages = 1 + next_random(seed) % SEGMENT_PAGES;
        bool dumped = index == count - 1 || next_random(seed) % 4;
        address += next_random(seed) % 2 * PAGE;
        sample.segments[index] = (struct model_segment){{address, address + pages * PAGE},
                                                        dumped ? PF_R | PF_W : 0,
                                                        dumped ? sample.words[index] : NULL,
                                                        NULL};
        for (size_t page = 0; dumped && page < pages; page++)
            sample.words[index][page * PAGE / WORD + next_random(seed) % (PAGE / WORD)] =
                next_random(seed) % 3;
        address += pages * PAGE;
    }
    sample.model = (struct core_model){sample.segments, count, next_random(seed) % 2};
}

static bool open_image(struct modules *modules, struct core_image image, struct error *err)
{
    scoped_close int fd = memfd_create("core", MFD_CLOEXEC);
    scoped_free char *path = xasprintf("/proc/self/fd/%d", fd);
    assert_int_equal(write(fd, image.bytes, image.size), image.size);
    return core_open(modules, path, err);
}

static void check_page(const struct memory *memory, uint64_t address, const void *written, bool held)
{
    static const uint8_t zeros[PAGE];
    uint8_t bytes[PAGE];
    scoped_vec page_runs runs = {0};
    assert_int_equal(memory_read(memory, address, bytes, PAGE), held);
    if (held)
        assert_memory_equal(bytes, written, PAGE);
    assert_true(memory_runs(memory, (struct range){address, address + PAGE}, &runs));
    assert_int_equal(runs.count, held && memcmp(written, zeros, PAGE) != 0);
}

TEST(reads_back_what_the_file_holds)
{
    for (uint64_t round = 0, seed = 1; round < ROUNDS; round++) {
        invent(&seed);
        struct core_image image = core_model_write(sample.model);
        if (round % 2)
            image.size = image.headers_size + next_random(&seed) % (image.size - image.headers_size);
        struct modules modules;
        assert_true(open_image(&modules, image, ERROR_LOGGED));
        const struct core *core = core_of(&modules.memory);
        assert_int_equal(core->process.pid, MODEL_CORE_PID);
        assert_string_equal(core->command, "model -v");
        assert_int_equal(core->maps.list.count, sample.model.count);
        assert_int_equal(core->gaps.cut_bytes, image.memory_end - MIN(image.memory_end, image.size));
        assert_int_equal(core_has_gaps(core), image.size < image.memory_end);
        for (size_t i = 0, end = image.memory_start; i < sample.model.count; i++) {
            const struct model_segment *segment = &sample.segments[i];
            for (uint64_t into = 0; into < range_bytes(segment->range); into += PAGE) {
                end += segment->bytes ? PAGE : 0;
                check_page(&modules.memory, segment->range.start + into, &sample.words[i][into / WORD],
                           !segment->bytes || end <= image.size);
            }
        }
        modules_deinit(&modules);
        free(image.bytes);
    }
}

#define IN_HEADER(member) offsetof(Elf64_Ehdr, member), sizeof(((Elf64_Ehdr *)0)->member)
#define IN_SEGMENT(index, member) \
    sizeof(Elf64_Ehdr) + (index) * sizeof(Elf64_Phdr) + offsetof(Elf64_Phdr, member), WORD

TEST(refuses_what_is_unsound)
{
    static const uint8_t page[PAGE];
    static const struct model_segment two[] = {{{MIB, MIB + PAGE}, PF_R, page, "/nonexistent"},
                                               {{GIB, GIB + PAGE}, PF_R, page, NULL}};
    const size_t notes = sizeof(Elf64_Ehdr) + 3 * sizeof(Elf64_Phdr), section = 3 * PAGE;
    const struct {
        size_t at, width;
        uint64_t value;
        const char *cause;
    } cases[] = {
        {IN_HEADER(e_machine), EM_S390, "is not from a " CPU_NAME},
        {EI_CLASS, 1, ELFCLASS32, "is not from a " CPU_NAME},
        {IN_HEADER(e_type), ET_DYN, "not a core file"},
        {IN_HEADER(e_phentsize), 1, "header is damaged"},
        {IN_HEADER(e_phoff), UINT64_MAX - 7, "cut short within its headers"},
        {IN_HEADER(e_phnum), PN_XNUM - 1, "cut short within its headers"},
        {section + offsetof(Elf64_Shdr, sh_info), 4, UINT32_MAX, "claims 4294967295 segments"},
        {IN_SEGMENT(2, p_vaddr), MIB, "two segments claim the address"},
        {IN_SEGMENT(2, p_offset), PAGE, "two segments claim the offset"},
        {IN_SEGMENT(2, p_memsz), -GIB, "is impossible"},
        {IN_SEGMENT(2, p_filesz), 2 * PAGE, "is impossible"},
        {IN_SEGMENT(2, p_offset), UINT64_MAX, "is impossible"},
        {IN_SEGMENT(0, p_filesz), 0, "holds no thread"},
        {notes + offsetof(Elf64_Nhdr, n_descsz), 4, UINT32_MAX, "runs past the end"},
        {notes + offsetof(Elf64_Nhdr, n_descsz), 4, 8, "makes no sense"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct core_image image = core_model_write((struct core_model){two, COUNT_OF(two), true});
        struct modules modules;
        struct error err;
        memcpy(image.bytes + cases[i].at, &cases[i].value, cases[i].width);
        assert_false(open_image(&modules, image, &err));
        if (!strstr(err.cause, cases[i].cause))
            fail_msg("case %zu: %s", i, err.cause);
        free(image.bytes);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(reads_back_what_the_file_holds),
                                       cmocka_unit_test(refuses_what_is_unsound)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
