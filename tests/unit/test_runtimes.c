// The readers of runtimes' heaps, on the sound models. test_fuzz_inputs damages the same models.
#include "unit.h"

#include "../support/models/runtimes.h"
#include "base/page.h"
#include "jvm/hotspot/heap_range.h"
#include "jvm/hotspot/hotspot.h"
#include "mono/runtime.h"
#include "python/python.h"
#include "ruby/ruby.h"

#include <string.h>

#define scoped_types SCOPED(type_list_deinit)

struct expected_type {
    const char *name;
    int64_t count, bytes;
};

static struct type_list take_types(struct target *model, __typeof__(python_types) *types)
{
    struct type_list list = {0};
    struct error err;
    if (!types(model, &(struct types_request){0}, &list, &err))
        fail_msg("%s", err.cause);
    return list;
}

static void assert_type(const struct type_list *list, struct expected_type expected)
{
    vec_each (row, &list->rows) {
        if (strcmp(row->name, expected.name) != 0)
            continue;
        if (row->live_count != expected.count || row->live_bytes != expected.bytes)
            fail_msg("%s: %ld objects and %ld bytes, not %ld and %ld", row->name, row->live_count,
                     row->live_bytes, expected.count, expected.bytes);
        return;
    }
    fail_msg("there is no type %s", expected.name);
}

static void assert_types(const struct type_list *list, const struct expected_type *expected, size_t count)
{
    for (size_t i = 0; i < count; i++)
        assert_type(list, expected[i]);
    assert_int_equal(list->rows.count, count);
    assert_false(list->notes.incomplete);
}

static void assert_heap(struct target *model, void (*find)(struct space *, range_list *),
                        const struct range *expected, size_t count)
{
    scoped_space struct space space;
    scoped_vec range_list ranges = {0};
    assert_true(space_open(&space, &model->modules, (struct space_options){0}, ERROR_LOGGED));
    find(&space, &ranges);
    assert_int_equal(ranges.count, count);
    for (size_t i = 0; i < MIN(count, ranges.count); i++) {
        assert_int_equal(ranges.items[i].start, expected[i].start);
        assert_int_equal(ranges.items[i].end, expected[i].end);
    }
}

static uint64_t address_of(const struct target *model, const char *symbol)
{
    return modules_lookup(&model->modules, symbol);
}

static void assert_refused(struct target *model, __typeof__(python_types) *types)
{
    scoped_types struct type_list list = {0};
    assert_false(types(model, &(struct types_request){0}, &list, ERROR_LOGGED));
    assert_int_equal(list.rows.count, 0);
}

TEST(python_counts_each_object_once_in_every_version)
{
    static const int64_t static_type_bytes[PYTHON_MINORS] = {408, 416, 416, 416, 424};
    for (unsigned i = 0; i < PYTHON_MINORS; i++) {
        scoped_model struct target *model = python_heap_model(PYTHON_MINOR_FIRST + i, false);
        scoped_types struct type_list list = take_types(model, python_types);
        int64_t ascii = i ? 40 : 48, wide = i ? 56 : 72;
        const struct expected_type expected[] = {
            {"type", 19, 18 * static_type_bytes[i] + 16 + 904 + 120},
            {"str", 6, 5 * ascii + (int64_t)sizeof "triple __module__ app Entry value" + wide + 8},
            {"bytes", 1, 38},
            {"int", 1, 32},
            {"float", 7, 7 * 24},
            {"tuple", 1, 64},
            {"list", 2, 56 + 4 * 8 + 56 + 600 * 8},
            {"dict", 2, 2 * 184},
            {"set", 1, 728},
            {"collections.deque", 1, 232 + 2 * 528},
            {"app.Entry", 1, 64},
        };
        assert_types(&list, expected, COUNT_OF(expected));
    }
}

TEST(python_leaves_swapped_objects_out_and_says_so)
{
    scoped_model struct target *model = python_heap_model(PYTHON_MINOR_FIRST, true);
    scoped_types struct type_list list = take_types(model, python_types);
    assert_type(&list, (struct expected_type){"float", 6, 6 * 24});
    assert_true(list.notes.incomplete);
}

TEST(python_refuses_a_build_that_it_does_not_know)
{
    static const uint32_t versions[] = {0x030a09f0, 0x030b00f0, 0x030b01c1, 0x031000f0, 0x040b01f0};
    scoped_model struct target *model = python_heap_model(11, false);
    for (size_t i = 0; i < COUNT_OF(versions); i++) {
        model_set(address_of(model, "Py_Version"), versions[i]);
        assert_refused(model, python_types);
    }
    model_set(address_of(model, "Py_Version"), 0x030b01f0);
    model_export("_Py_DecRefShared", WORD); // a build without the GIL
    assert_refused(model, python_types);
}

TEST(ruby_counts_each_object_once_in_every_version)
{
    for (unsigned minor = RUBY_MINOR_FIRST; minor < RUBY_MINOR_FIRST + RUBY_MINORS; minor++) {
        scoped_model struct target *model = ruby_heap_model(minor, false);
        scoped_types struct type_list list = take_types(model, ruby_types);
        const int64_t large = minor ? 160 : 40;
        const struct expected_type expected[] = {
            {"Class", 9, 9 * large},
            {"String", 9, 9 * 40 + 101},
            {"Array", 3, 3 * 40 + 10 * 8 + 20 * 8},
            {"Hash", 1, large + 32 * 24 + 64 + (minor < 3 ? 56 : 0)},
            {"Widget", 2, 2 * 40},
            {"(anonymous)", 1, 40},
            {"(internal)", 3, large + 2 * 40},
        };
        assert_types(&list, expected, COUNT_OF(expected));
        uint64_t end = MODEL_HEAP + RUBY_MODEL_PAGES * (minor <= 1 ? 16 : 64) * KIB;
        assert_heap(model, ruby_find_pages, &(struct range){MODEL_HEAP, end}, 1);
    }
}

TEST(ruby_refuses_a_development_build_and_a_vm_that_has_not_started)
{
    scoped_model struct target *model = ruby_heap_model(3, false);
    model_set(address_of(model, "ruby_patchlevel"), UINT32_MAX);
    assert_refused(model, ruby_types);
    assert_heap(model, ruby_find_pages, NULL, 0);
    model_set(address_of(model, "ruby_patchlevel"), 0);
    model_set(address_of(model, "rb_cRational"), 0);
    assert_refused(model, ruby_types);
}

TEST(ruby_does_not_read_swapped_pages)
{
    scoped_model struct target *model = ruby_heap_model(3, true);
    assert_refused(model, ruby_types);
    assert_heap(model, ruby_find_pages, NULL, 0);
}

TEST(ruby_takes_no_page_that_reaches_beyond_its_mapping)
{
    struct ruby_base base = ruby_base_model(3, false);
    scoped_model struct target *model = base.target;
    uint64_t page = model_alloc(WORD), record = model_alloc(64), page_bytes = base.layout->page_bytes;
    assert_true(page % page_bytes == 0 && !model_is_mapped(page + page_bytes - 1));
    model_set(page, record);
    model_set(record, RUBY_SLOT_BYTES_MIN | (page_bytes - WORD) / RUBY_SLOT_BYTES_MIN << 16);
    model_set(record + base.layout->page_first_slot, page + WORD);
    assert_heap(model, ruby_find_pages, NULL, 0);
}

TEST(sgen_finds_its_regions_among_other_memory)
{
    scoped_model struct target *model = sgen_model();
    const struct range regions[] = {{SGEN_SECTION, SGEN_HUGE_OBJECT + MIB + PAGE_BYTES_MIN},
                                    {SGEN_NURSERY, SGEN_BLOCK(3)}};
    assert_heap(model, sgen_find_heap, regions, COUNT_OF(regions));
}

TEST(sgen_claims_nothing_of_a_heap_whose_blocks_it_does_not_know)
{
    scoped_model struct target *model = sgen_model();
    model_set(SGEN_BLOCK(0), 1);
    model_set(SGEN_BLOCK(1), 1);
    assert_heap(model, sgen_find_heap, NULL, 0);
}

TEST(sgen_takes_no_region_that_reaches_beyond_its_mapping)
{
    scoped_model struct target *model = sgen_model();
    uint64_t section = SGEN_HUGE_OBJECT + MIB; // less than a section's size from the end
    model_set(SGEN_HUGE_OBJECT + 6 * WORD, 0); // its size: the huge object is gone
    model_set(section + 2 * WORD, section + 3 * WORD);
    const struct range regions[] = {{SGEN_SECTION, SGEN_HUGE_OBJECT}, {SGEN_NURSERY, SGEN_BLOCK(3)}};
    assert_heap(model, sgen_find_heap, regions, COUNT_OF(regions));
}

TEST(hotspot_gives_flags_and_fields_under_either_name_of_the_type)
{
    static const char *const flag_types[] = {"Flag", "JVMFlag"};
    for (size_t i = 0; i < COUNT_OF(flag_types); i++) {
        scoped_model struct target *model = hotspot_model(flag_types[i]);
        SCOPED(hotspot_deinit) struct hotspot vm;
        assert_true(hotspot_init(&vm, &model->modules, ERROR_LOGGED));
        assert_int_equal(vm.fields.count, 9);
        assert_int_equal(vm.flags.count, 3);
        assert_true(hotspot_flag(&vm, "UseG1GC", false));
        assert_false(hotspot_flag(&vm, "UseSerialGC", true));
        assert_true(hotspot_flag(&vm, "UseG1", true));
        assert_false(hotspot_flag(&vm, "UseG1", false));
        assert_int_equal(hotspot_address(&vm, 0x1000, "InstanceKlass Klass", "_name"), 0x1018);
        assert_int_equal(hotspot_address(&vm, 0x1000, "InstanceKlass Klas", "_name"), 0);
        assert_heap(model, hotspot_find_heap,
                    &(struct range){HOTSPOT_HEAP_START, HOTSPOT_HEAP_START + HOTSPOT_HEAP_BYTES}, 1);
    }
}

// Its tables are filled by the library's constructors.
TEST(hotspot_asks_for_another_try_until_its_tables_are_there)
{
    scoped_model struct target *model = hotspot_model("JVMFlag");
    SCOPED(hotspot_deinit) struct hotspot vm;
    struct error err;
    model_set(address_of(model, "gHotSpotVMStructs"), 0);
    assert_false(hotspot_init(&vm, &model->modules, &err));
    assert_int_equal(err.kind, ERROR_AGAIN);
    assert_heap(model, hotspot_find_heap, NULL, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(python_counts_each_object_once_in_every_version),
        cmocka_unit_test(python_leaves_swapped_objects_out_and_says_so),
        cmocka_unit_test(python_refuses_a_build_that_it_does_not_know),
        cmocka_unit_test(ruby_counts_each_object_once_in_every_version),
        cmocka_unit_test(ruby_refuses_a_development_build_and_a_vm_that_has_not_started),
        cmocka_unit_test(ruby_does_not_read_swapped_pages),
        cmocka_unit_test(ruby_takes_no_page_that_reaches_beyond_its_mapping),
        cmocka_unit_test(sgen_finds_its_regions_among_other_memory),
        cmocka_unit_test(sgen_claims_nothing_of_a_heap_whose_blocks_it_does_not_know),
        cmocka_unit_test(sgen_takes_no_region_that_reaches_beyond_its_mapping),
        cmocka_unit_test(hotspot_gives_flags_and_fields_under_either_name_of_the_type),
        cmocka_unit_test(hotspot_asks_for_another_try_until_its_tables_are_there),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
