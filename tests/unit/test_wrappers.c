// Which functions are passed over when a stack is blamed.
#include "memory/symtab.h"
#include "symbols/wrappers.h"
#include "unit.h"

TEST(a_prefix_before_an_allocators_name_makes_a_wrapper)
{
    const char *names[] = {"my_malloc",        "__zend_realloc", "g_try_malloc",    "CRYPTO_zalloc",
                           "my_strdup.part.0", "xmalloc",        "pool_get_from_os"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_true(wrapper_symbol(names[i], NULL));
        assert_true(wrapper_frame(&(struct frame){.function = names[i]}, NULL));
    }
}

TEST(other_names_are_blamed)
{
    const char *names[] = {"malloc_session",   "my_mallocs", "my_mall", "session_alloc",
                           "Cache::do_malloc", "a_",         "_",       ""};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_false(wrapper_frame(&(struct frame){.function = names[i]}, NULL));
}

TEST(symbols_and_frames_agree)
{
    static const struct {
        const char *symbol;
        bool wrapper;
    } cases[] = {
        {"_ZN2os6mallocEm8MEMFLAGS", true},
        {"_Z12AllocateHeapm8MEMFLAGSN17AllocFailStrategy13AllocFailEnumE", true},
        {"_ZN5Arena7AmallocEmN17AllocFailStrategy13AllocFailEnumE.constprop.0", true},
        {"_ZN8CHeapObjIL8MEMFLAGS2EEnwEm", true},
        {"_ZL7xmallocm", true},
        {"_ZN2os13create_threadEP6ThreadNS_10ThreadTypeEm", false},
        {"_ZN5Cache9do_mallocEm", false},
        {"_ZN62_$LT$svc..Shim$u20$as$u20$core..alloc..global..GlobalAlloc$GT$5alloc17h0123456789abcdefE",
         true},
        {"_ZN3std3sys9backtrace28__rust_begin_short_backtrace17h0123456789abcdefE", false},
        {"_ZNSt6thread11_State_implINS_8_InvokerISt5tupleIJZ4mainEUlvE_EEEEE6_M_runEv", false},
        {"_ZN99999999999999999999999a", false},
        {"_ZN9os", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        scoped_free char *name = symbol_demangle(cases[i].symbol);
        assert_int_equal(wrapper_symbol(cases[i].symbol, NULL), cases[i].wrapper);
        assert_int_equal(wrapper_frame(&(struct frame){.function = name}, NULL), cases[i].wrapper);
    }
}

static const char *blamed_among(const char *const *functions)
{
    SCOPED(stack_deinit) struct stack stack = {0};
    for (; *functions; functions++) {
        struct frame *frame = vec_push(&stack.frames, (struct frame){.function = *functions});
        frame->wrapper = wrapper_frame(frame, NULL);
    }
    wrappers_mark_stack(&stack.frames);
    return stack_blamed(&stack)->function;
}

TEST(neither_the_inside_of_an_allocator_nor_start_up_is_blamed)
{
    assert_string_equal(blamed_among((const char *[]){"take", "operator new", "open", "main", NULL}), "open");
    assert_string_equal(blamed_among((const char *[]){"strdup", "std::x", "start_thread", "clone3", NULL}),
                        "std::x");
    assert_string_equal(blamed_among((const char *[]){"start_thread", NULL}), "start_thread");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_prefix_before_an_allocators_name_makes_a_wrapper),
        cmocka_unit_test(other_names_are_blamed),
        cmocka_unit_test(symbols_and_frames_agree),
        cmocka_unit_test(neither_the_inside_of_an_allocator_nor_start_up_is_blamed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
