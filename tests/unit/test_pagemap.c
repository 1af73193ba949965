// pagemap and smaps, on this process's own memory.
#include "base/page.h"
#include "proc/pagemap.h"
#include "proc/smaps.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#define PAGES 5000UL

enum {
    ABSENT = -1
};

static struct process self;

static char *map_pages(size_t count)
{
    char *area = mmap(NULL, count * PAGE_BYTES_MIN, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert_ptr_not_equal(area, MAP_FAILED);
    madvise(area, count * PAGE_BYTES_MIN, MADV_NOHUGEPAGE);
    return area;
}

static void expect_kinds(const struct pagemap *pagemap, const char *area, const int *expected)
{
    scoped_vec page_runs runs = {0};
    assert_true(pagemap_runs(pagemap, (uintptr_t)area, (uintptr_t)area + PAGES * PAGE_BYTES_MIN, &runs));
    bool tells_zero = pagemap->scans || pagemap_shows_frames();
    size_t page = 0;
    vec_each (run, &runs) {
        for (; (uintptr_t)area + page * PAGE_BYTES_MIN < run->start; page++)
            assert_int_equal(expected[page], ABSENT);
        assert_int_equal((uintptr_t)area + page * PAGE_BYTES_MIN, run->start);
        for (; (uintptr_t)area + page * PAGE_BYTES_MIN < run->end; page++)
            assert_int_equal(run->kind,
                             expected[page] == RUN_ZERO && !tells_zero ? RUN_RESIDENT : expected[page]);
    }
    for (; page < PAGES; page++)
        assert_int_equal(expected[page], ABSENT);
}

static void runs_follow_what_was_touched_with_and_without_the_scan(void **state)
{
    (void)state;
    volatile char *area = map_pages(PAGES);
    static int expected[PAGES];
    unsigned seed = 1;
    for (size_t page = 0; page < PAGES; page++) {
        expected[page] = (int[]){ABSENT, RUN_RESIDENT, RUN_ZERO}[rand_r(&seed) % 3];
        if (expected[page] == RUN_RESIDENT)
            area[page * PAGE_BYTES_MIN] = 1;
        else if (expected[page] == RUN_ZERO)
            (void)area[page * PAGE_BYTES_MIN];
    }
    scoped_pagemap struct pagemap pagemap;
    assert_true(pagemap_open(&pagemap, &self, ERROR_LOGGED));
    expect_kinds(&pagemap, (char *)area, expected);
    pagemap.scans = false;
    expect_kinds(&pagemap, (char *)area, expected);
    munmap((char *)area, PAGES * PAGE_BYTES_MIN);
}

static void a_process_that_has_ended_is_not_an_empty_one(void **state)
{
    (void)state;
    pid_t child = fork();
    if (!child)
        _exit(pause());
    SCOPED(process_close) struct process process;
    scoped_pagemap struct pagemap pagemap = {.fd = -1};
    bool opened =
        process_open(&process, child, ERROR_LOGGED) && pagemap_open(&pagemap, &process, ERROR_LOGGED);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    assert_true(opened);
    scoped_vec page_runs runs = {0};
    assert_false(pagemap_runs(&pagemap, MIB, 2 * MIB, &runs));
}

static void smaps_counts_the_pages_that_were_written(void **state)
{
    (void)state;
    char *area = map_pages(12);
    mprotect(area, PAGE_BYTES_MIN, PROT_NONE);
    mprotect(area + 11 * PAGE_BYTES_MIN, PAGE_BYTES_MIN, PROT_NONE);
    memset(area + PAGE_BYTES_MIN, 1, 7 * PAGE_BYTES_MIN);
    scoped_smaps struct smaps smaps;
    assert_true(smaps_read(&smaps, &self, ERROR_LOGGED));
    const struct mapping_usage *usage =
        smaps_usage(&smaps, maps_find(&smaps.maps, (uintptr_t)area + PAGE_BYTES_MIN));
    assert_int_equal(usage->rss_bytes, 7 * PAGE_BYTES_MIN);
    assert_int_equal(usage->private_bytes, 7 * PAGE_BYTES_MIN);
    assert_true(mapping_usage_is_empty(smaps_usage(&smaps, maps_find(&smaps.maps, (uintptr_t)area))));
}

static void a_mapping_that_is_listed_again_counts_once(void **state)
{
    (void)state;
    scoped_smaps struct smaps smaps;
    smaps_parse(&smaps, xstrdup("Rss: 99 kB\n"
                                "1000-3000 rw-p 00000000 00:00 0\nRss: 8 kB\n"
                                "1000-5000 rw-p 00000000 00:00 0 /a b\nRss: 12 kB\nPss_Dirty: 1 kB\n"
                                "Shared_Clean: 4 kB\nShared_Dirty: 8 kB\nSwap: 4 kB\nSwapPss: 2 kB\n"));
    assert_int_equal(smaps.maps.list.count, 1);
    assert_string_equal(smaps.maps.list.items[0].path, "/a b");
    struct mapping_usage expected = {.rss_bytes = 12 * KIB, .shared_bytes = 12 * KIB, .swap_bytes = 4 * KIB};
    assert_memory_equal(smaps.usage.items, &expected, sizeof expected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(runs_follow_what_was_touched_with_and_without_the_scan),
        cmocka_unit_test(a_process_that_has_ended_is_not_an_empty_one),
        cmocka_unit_test(smaps_counts_the_pages_that_were_written),
        cmocka_unit_test(a_mapping_that_is_listed_again_counts_once),
    };
    return process_open(&self, getpid(), ERROR_LOGGED) ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
}
