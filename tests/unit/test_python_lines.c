// The tables of lines of Python 3.8 to 3.10, written from random lines and read back.
#include "unit.h"

#include "python/lines.h"

#include <stdlib.h>

#define FIRST_LINE 100000
#define STATEMENTS 20

struct statement {
    int bytes, line_change;
};

static uint8_t *put(uint8_t *at, int bytes, int line_change)
{
    at[0] = (uint8_t)bytes;
    at[1] = (uint8_t)line_change;
    return at + 2;
}

// Both forms split what does not fit in a byte: 3.10 changes the line first, and the others last.
static uint8_t *put_entry(uint8_t *at, unsigned minor, int bytes, int line_change)
{
    for (; minor < 10 && bytes > 255; bytes -= 255)
        at = put(at, 255, 0);
    for (int step = line_change < 0 ? -127 : 127; abs(line_change) > 127; line_change -= step) {
        at = put(at, minor < 10 ? bytes : 0, step);
        bytes = minor < 10 ? 0 : bytes;
    }
    for (; minor == 10 && bytes > 254; bytes -= 254, line_change = 0)
        at = put(at, 254, line_change);
    return put(at, bytes, line_change);
}

static void check_table(uint64_t *seed, unsigned minor)
{
    struct statement statements[STATEMENTS];
    uint8_t bytes[STATEMENTS * 16], *end = bytes;
    for (int i = 0; i < STATEMENTS; i++) {
        int most = next_random(seed) % 4 ? 5 : 300;
        statements[i] =
            (struct statement){.bytes = 2 + 2 * (int)(next_random(seed) % (unsigned)most),
                               .line_change = (int)(next_random(seed) % (2U * (unsigned)most)) - most};
        int before = i ? statements[i - 1].bytes : 0;
        end = put_entry(end, minor, minor < 10 ? before : statements[i].bytes, statements[i].line_change);
    }
    struct line_table table = {.at = bytes, .end = end, .first_line = FIRST_LINE, .minor = minor};
    for (int i = 0, line = FIRST_LINE, start = 0; i < STATEMENTS; start += statements[i++].bytes) {
        line += statements[i].line_change;
        assert_int_equal(python_line_at(table, (uint64_t)start / 2), line);
        assert_int_equal(python_line_at(table, (uint64_t)(start + statements[i].bytes) / 2 - 1), line);
    }
}

TEST(each_instruction_has_the_line_of_its_statement)
{
    uint64_t seed = 1;
    for (unsigned round = 0; round < 600; round++)
        check_table(&seed, 8 + round % 3);
}

TEST(an_instruction_on_no_line_has_the_line_before)
{
    const uint8_t bytes[] = {2, 3, 2, 0x80, 2, 1};
    struct line_table table = {.at = bytes, .end = bytes + sizeof bytes, .first_line = 10, .minor = 10};
    assert_int_equal(python_line_at(table, 1), 13);
    assert_int_equal(python_line_at(table, 2), 14);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_instruction_has_the_line_of_its_statement),
                                       cmocka_unit_test(an_instruction_on_no_line_has_the_line_before)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
