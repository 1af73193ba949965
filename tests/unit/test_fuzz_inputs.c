// Replays tests/fuzz/inputs. Those named good-* must be accepted, which shows that a harness still gets
// through to its parser. The rest once broke something. A harness whose input is damage also gets seeded
// random inputs.
#include "unit.h"

#include "../fuzz/fuzz.h"
#include "base/file.h"
#include "base/text.h"
#include "base/vec.h"

#include <fcntl.h>
#include <glob.h>

#ifdef __SANITIZE_ADDRESS__ // where each new page cache takes milliseconds
#define DAMAGE_ROUNDS 80
#else
#define DAMAGE_ROUNDS 300
#endif
#define DAMAGE_BYTES_MAX 256

// Some damage must go unnoticed and some must not, or it is not reaching the parser.
static void damage_at_random(const struct harness *harness)
{
    size_t accepted = 0;
    for (uint64_t round = 0, seed = 1; round < DAMAGE_ROUNDS; round++) {
        uint8_t bytes[DAMAGE_BYTES_MAX];
        size_t size = 12 + next_random(&seed) % (round % 2 ? sizeof bytes - 12 : 24);
        for (size_t i = 0; i < size; i++)
            bytes[i] = (uint8_t)next_random(&seed);
        accepted += harness->run((struct input){bytes, size});
    }
    assert_in_range(accepted, DAMAGE_ROUNDS / 20, DAMAGE_ROUNDS - DAMAGE_ROUNDS / 20);
}

static void replay(void **fixture)
{
    const struct harness *harness = *fixture;
    scoped_free char *pattern = xasprintf("tests/fuzz/inputs/%s/*", harness->name);
    SCOPED(globfree) glob_t paths = {0};
    size_t good = 0;
    assert_int_equal(glob(pattern, 0, NULL, &paths), 0);
    for (char **path = paths.gl_pathv; *path; path++) {
        size_t size = 0;
        scoped_free char *bytes = file_read_at(AT_FDCWD, *path, MIB, &size);
        bool is_good = text_starts(text_basename(*path), "good-");
        if (!harness->run((struct input){(const uint8_t *)bytes, size}) && is_good)
            fail_msg("%s was refused", *path);
        good += is_good;
    }
    assert_true(good > 0);
    if (harness->takes_damage)
        damage_at_random(harness);
}

int main(void)
{
    scoped_vec VEC(struct CMUnitTest) tests = {0};
    registry_each (harness, harnesses)
        vec_push(&tests, (struct CMUnitTest){.name = (*harness)->name,
                                             .test_func = replay,
                                             .initial_state = (void *)*harness});
    return _cmocka_run_group_tests("inputs", tests.items, tests.count, NULL, NULL);
}
