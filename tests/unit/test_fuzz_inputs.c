// Replays tests/fuzz/inputs. Those named good-* must be accepted, which shows that a harness still gets
// through to its parser. The rest once broke something.
#include "unit.h"

#include "../fuzz/fuzz.h"
#include "base/file.h"
#include "base/text.h"
#include "base/vec.h"

#include <fcntl.h>
#include <glob.h>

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
