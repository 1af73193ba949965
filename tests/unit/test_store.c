#include "base/file.h"
#include "export/format.h"
#include "report/command.h"
#include "store/changes.h"
#include "store/database.h"
#include "store/names.h"
#include "store/replay.h"

#include <fcntl.h>
#include <setjmp.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

static unsigned short seed[3] = {1};

static size_t below(size_t bound)
{
    return (size_t)nrand48(seed) % bound;
}

static int64_t any_number(void)
{
    const int64_t numbers[] = {0, 0, 1, -1, INT64_MIN, INT64_MAX, jrand48(seed)};
    return numbers[below(COUNT_OF(numbers))];
}

static void changes_lead_from_any_list_to_any_other(void **state)
{
    (void)state;
    SCOPED(change_writer_deinit) struct change_writer writer = {0};
    scoped_vec row_list read = {0};
    for (int round = 0; round < 2000; round++) {
        scoped_vec row_list next = {0};
        for (uint32_t key = 1; key < 40; key += 1 + below(3)) {
            struct row *row = vec_push(&next, (struct row){.key = key});
            for (size_t i = below(ROW_FIELDS + 1); i < ROW_FIELDS; i++)
                row->fields[i] = any_number();
        }
        scoped_vec byte_list bytes = change_writer_encode(&writer, &next);
        assert_int_equal(change_writer_encode(&writer, &next).count, 0);
        assert_true(changes_apply(&read, bytes.items, bytes.count));
        assert_int_equal(read.count, next.count);
        for (size_t i = 0; i < next.count; i++) {
            assert_int_equal(read.items[i].key, next.items[i].key);
            assert_memory_equal(read.items[i].fields, next.items[i].fields, sizeof next.items[i].fields);
        }
    }
}

static void the_documented_bytes_are_read_and_later_fields_skipped(void **state)
{
    (void)state;
    // Key 3: field 0 by -2, and field 13 by 64. Key 5: field 1 by 1.
    const uint8_t bytes[] = {3, 0x82, 0x80, 0x01, 3, 0x80, 0x01, 2, 4, 2};
    scoped_vec row_list rows = {0};
    assert_true(changes_apply(&rows, bytes, sizeof bytes));
    assert_int_equal(rows.count, 2);
    assert_true(rows.items[0].key == 3 && rows.items[0].fields[0] == -2);
    assert_true(rows.items[1].key == 5 && rows.items[1].fields[1] == 1);
}

static void noise_leaves_a_sorted_list(void **state)
{
    (void)state;
    scoped_vec row_list rows = {0};
    for (int round = 0; round < 20000; round++) {
        uint8_t bytes[12];
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (uint8_t)below(below(4) ? 8 : 256);
        rows.count = rows.count > 100 ? 0 : rows.count;
        changes_apply(&rows, bytes, below(sizeof bytes + 1));
        for (size_t i = 0; i < rows.count; i++)
            assert_true(rows.items[i].key > (i ? rows.items[i - 1].key : 0));
    }
}

static void native_and_script_frames_come_back_as_they_were(void **state)
{
    (void)state;
    char path[] = "/tmp/meminspect-test-XXXXXX";
    close(mkstemp(path));
    struct frame frames[] = {
        {.function = "xmalloc",
         .module = "/bin/ruby",
         .address = UINT64_MAX,
         .offset = 7,
         .inlined = true,
         .wrapper = true},
        {.function = "Cart#add", .file = "caf\xe9.rb", .line = 12, .script = true},
    };
    frame_list list = {.items = frames, .count = COUNT_OF(frames)};
    SCOPED(sql_close) struct sql sql;
    SCOPED(name_writer_deinit) struct name_writer writer = {0};
    SCOPED(names_deinit) struct names names = {0};
    assert_true(database_create(&sql, path, true, ERROR_LOGGED));
    int64_t id = names_write_stack(&writer, &sql, &list, NULL);
    assert_int_equal(names_write_stack(&writer, &sql, &list, NULL), id);
    assert_true(names_read(&names, &sql));
    database_finish(&sql);
    unlink(path);
    struct stack *stack = map_get(&names.stacks, (uint64_t)id);
    const struct frame *read = stack_frames(stack)->items;
    assert_string_equal(stack_location(stack), "caf\xe9.rb:12");
    assert_string_equal(read[1].function, "Cart#add");
    assert_true(read[0].address == UINT64_MAX && read[0].offset == 7 && read[0].inlined && read[0].wrapper);
    assert_true(!read[0].script && !read[0].file && !read[1].module);
}

// Every report as JSON, with the recording at its end after a visit to `detour` of the way. NULL if it is
// refused.
static char *reports_of(const char *path, double detour)
{
    static const char *const lines[] = {"summary", "sites",      "trend",  "diff",
                                        "types",   "backtraces", "history"};
    struct error err;
    struct inspection inspection;
    struct replay *replay = replay_create(path, (struct replay_options){0}, &err);
    if (!replay)
        return NULL;
    assert_true(inspection_init(&inspection, &(struct inspection_options){.interval_ms = 1000}, &err));
    size_t last = replay_moments(replay)->count - 1, size = 0;
    char *text = NULL;
    if (replay_seek(replay, &inspection, last, &err) &&
        replay_seek(replay, &inspection, (size_t)(detour * (double)last), &err) &&
        replay_seek(replay, &inspection, last, &err)) {
        scoped_fclose FILE *out = open_memstream(&text, &size);
        for (size_t i = 0; i < COUNT_OF(lines); i++) {
            scoped_table struct table table = {0};
            if (command_run_line(&inspection, lines[i], (struct command_options){.default_limit = 20}, &table,
                                 &err))
                write_json(out, &table);
        }
    }
    inspection_deinit(&inspection);
    replay_destroy(replay);
    return text;
}

static const char *const fixtures[] = {"tests/data/version1-native.rec", "tests/data/version1-runtime.rec"};

static void going_back_and_forth_changes_nothing(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(fixtures); i++) {
        scoped_free char *straight = reports_of(fixtures[i], 1);
        scoped_free char *rewound = reports_of(fixtures[i], 0.3);
        assert_non_null(straight);
        assert_string_equal(straight, rewound);
    }
}

static void a_file_with_flipped_bytes_is_read_or_refused(void **state)
{
    (void)state;
    char path[] = "/tmp/meminspect-test-XXXXXX";
    scoped_close int fd = mkstemp(path);
    int refused = 0, rounds = (int)strtol(getenv("ROUNDS") ?: "300", NULL, 10);
    for (int round = 0; round < rounds; round++) {
        size_t size = 0;
        scoped_free char *bytes = file_read_at(AT_FDCWD, fixtures[round % 2], MIB, &size);
        for (int i = 0; i < 3; i++)
            bytes[100 + below(size - 100)] = (char)below(256);
        assert_true(pwrite(fd, bytes, size, 0) == (ssize_t)size && ftruncate(fd, (off_t)size) == 0);
        scoped_free char *text = reports_of(path, 0.5);
        refused += !text;
    }
    unlink(path);
    assert_in_range(refused, 1, rounds - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(changes_lead_from_any_list_to_any_other),
        cmocka_unit_test(the_documented_bytes_are_read_and_later_fields_skipped),
        cmocka_unit_test(noise_leaves_a_sorted_list),
        cmocka_unit_test(native_and_script_frames_come_back_as_they_were),
        cmocka_unit_test(going_back_and_forth_changes_nothing),
        cmocka_unit_test(a_file_with_flipped_bytes_is_read_or_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
