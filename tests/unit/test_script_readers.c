// The script readers, on the sound models. test_fuzz_inputs damages the same models.
#include "unit.h"

#include "../support/models/java_script.h"
#include "../support/models/runtimes.h"
#include "../support/models/scripts.h"
#include "base/text.h"
#include "perl/layout.h"
#include "ruby/layout.h"

#include <string.h>

#define JAVA_THREAD_IN_JAVA 8

// A line "FILE:LINE FUNCTION" for each frame.
static void assert_frames(const struct script_model *model, bool named, const char *expected)
{
    struct script_stack stack = script_model_walk(model, named);
    scoped_free char *text = xstrdup("");
    for (const struct script_frame *frame = stack.frames; frame < stack.frames + stack.count; frame++)
        text_append(&text, "%s:%u %s\n", frame->name.text, frame->name.line,
                    frame->name.text + strlen(frame->name.text) + 1);
    assert_string_equal(text, expected);
}

TEST(java_names_native_inlined_compiled_and_interpreted_frames)
{
    for (unsigned variant = 0; variant < JAVA_VARIANTS; variant++) {
        scoped_script_model struct script_model model = java_script_model(variant);
        assert_frames(&model, true,
                      "Deflater.java:0 java.util.zip.Deflater.init\n"
                      "Reply.java:13 org.shop.Größe.packReply\n"
                      "Server.java:30 org.shop.Server.serve\n"
                      "Shop.class:1001 Shop.main\n");
    }
}

TEST(java_has_another_key_for_another_line)
{
    scoped_script_model struct script_model model = java_script_model(0);
    struct script_frame before = script_model_walk(&model, true).frames[3];
    model_set(model.frame, model_get(model.frame) - 1);
    struct script_frame after = script_model_walk(&model, true).frames[3];
    assert_int_equal(after.name.line, before.name.line - 1);
    assert_int_not_equal(after.key, before.key);
}

TEST(java_reads_no_frame_of_a_thread_that_runs_java_code_or_is_gone)
{
    scoped_script_model struct script_model model = java_script_model(0);
    model_set_number(model.state, JAVA_THREAD_IN_JAVA, 4);
    assert_frames(&model, true, "");
    model_set(model.thread, 0xdead0);
    assert_frames(&model, true, "");
}

TEST(python_names_its_frames_in_every_version)
{
    for (unsigned minor = PYTHON_MINOR_FIRST; minor < PYTHON_MINOR_FIRST + PYTHON_MINORS; minor++) {
        scoped_script_model struct script_model model = python_script_model(minor);
        assert_frames(&model, true,
                      "/srv/application/lib/storage/cache.py:11 Cache.store\n"
                      "café.py:111 load\n"
                      "bad\xff/λ.py:10 𝑓\n"
                      "main.py:108 <module>\n");
        assert_frames(&model, false, "/srv/application/lib/storage/cache.py:11 \n");
        struct script_stack stack = script_model_walk(&model, false);
        assert_int_equal(stack.top_key, stack.frames[0].key);
    }
}

TEST(python_follows_no_thread_state_after_finalisation)
{
    scoped_script_model struct script_model model = python_script_model(12);
    model_set(model.state, false);
    model_set(model.thread, 0xdead0);
    assert_frames(&model, true, "");
    assert_int_equal(script_model_walk(&model, false).top_key, 0);
}

TEST(ruby_names_its_frames_in_every_version)
{
    for (unsigned minor = RUBY_MINOR_FIRST; minor < RUBY_MINOR_FIRST + RUBY_MINORS; minor++) {
        scoped_script_model struct script_model model = ruby_script_model(minor);
        assert_frames(&model, true,
                      "/srv/application/lib/cache.rb:12 store\n"
                      "café.rb:103 block in load_everything\n"
                      "(eval):0 <main>\n"
                      "main.rb:4 <main>\n");
        assert_frames(&model, false, "/srv/application/lib/cache.rb:12 \n");
        assert_int_equal(script_model_walk(&model, false).collections, 42);
    }
}

TEST(ruby_reads_no_frame_during_a_collection_or_through_a_freed_context)
{
    scoped_script_model struct script_model model = ruby_script_model(3);
    model_set(model.state, true);
    assert_frames(&model, true, "");
    model_set(model.state, false);
    model_set(model_get(model.thread) + 48, 0xdead0); // the thread of its context
    assert_frames(&model, true, "");
    model_set(model.thread, 0xdead0);
    assert_frames(&model, true, "");
}

TEST(ruby_reads_no_frame_of_a_context_that_contradicts_its_layout)
{
    scoped_script_model struct script_model model = ruby_script_model(0);
    uint64_t context = model_get(model.thread), thread = model_get(context + 56);
    model_set(context + CONTEXT_FRAME, model.frame + WORD);
    assert_frames(&model, true, "");
    model_set(context + CONTEXT_FRAME, model.frame);
    uint64_t impostor = model_alloc(64);
    model_set(impostor + THREAD_SELF, model_get(thread + THREAD_SELF));
    model_set(context + 56, impostor);
    assert_frames(&model, true, "");
}

TEST(ruby_blames_a_hash_literal_at_the_pc_only_where_the_pc_lags)
{
    for (unsigned minor = 2; minor <= 3; minor++) {
        scoped_script_model struct script_model model = ruby_script_model(minor);
        uint64_t hash = model_alloc(40);
        model_set(hash, T_HASH | HASH_IS_LARGE);
        model_set(model_get(model.frame + FRAME_PC) + WORD, hash);
        assert_int_equal(script_model_walk(&model, false).frames[0].name.line, minor == 2 ? 13 : 12);
    }
}

TEST(perl_names_its_frames_in_every_version)
{
    for (unsigned build = 2 * 13; build <= 2 * 22 + 1; build++) {
        scoped_script_model struct script_model model = perl_script_model(build & ~1U, build & 1);
        assert_frames(&model, true,
                      "/srv/application/lib/MyCache.pm:12 größe\n"
                      "(eval 1):1 (eval)\n"
                      "main.pl:7 café\n"
                      "main.pl:30 \n");
        assert_frames(&model, false, "/srv/application/lib/MyCache.pm:12 \n");
        assert_int_not_equal(script_model_walk(&model, false).top_key, 0);
    }
}

TEST(perl_reads_nothing_of_an_interpreter_that_is_being_destroyed_or_is_gone)
{
    scoped_script_model struct script_model model = perl_script_model(36, true);
    model_set(model.state, 0);
    assert_frames(&model, true, "");
    assert_int_equal(script_model_walk(&model, false).top_key, 0);
    model_set(model.thread, 0xdead0);
    assert_frames(&model, true, "");
    assert_int_equal(script_model_walk(&model, false).top_key, 0);
}

TEST(perl_reads_nothing_of_an_interpreter_that_contradicts_its_layout)
{
    scoped_script_model struct script_model model = perl_script_model(34, true);
    model_set(model.state + 5 * WORD, model.frame); // PL_mainstack
    assert_frames(&model, true, "");
}

TEST(perl_without_threads_has_frames_only_on_the_thread_that_runs_it)
{
    scoped_script_model struct script_model model = perl_script_model(40, false);
    model_set(model.thread, model_alloc(WORD));
    assert_frames(&model, true, "");
    assert_int_equal(script_model_walk(&model, false).top_key, 0);
    assert_true(perl_runs_on(0x9000, 0x8000, 0xa000));
    assert_true(perl_runs_on(0x9000, 0x8000, 0x1000));  // the main thread
    assert_false(perl_runs_on(0xb000, 0x8000, 0xa000)); // on the next stack
    assert_false(perl_runs_on(0x7000, 0x8000, 0xa000));
}

TEST(perl_stops_at_the_end_of_a_mapping_in_a_file_name_with_no_terminator)
{
    scoped_script_model struct script_model model = perl_script_model(36, true);
    model_set_number(MODEL_HEAP + 4095, '!', 1);
    assert_frames(&model, false, "/srv/application/lib/MyCache.pm!:12 \n");
    assert_int_equal(script_model_walk(&model, false).top_key, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(java_names_native_inlined_compiled_and_interpreted_frames),
        cmocka_unit_test(java_has_another_key_for_another_line),
        cmocka_unit_test(java_reads_no_frame_of_a_thread_that_runs_java_code_or_is_gone),
        cmocka_unit_test(python_names_its_frames_in_every_version),
        cmocka_unit_test(python_follows_no_thread_state_after_finalisation),
        cmocka_unit_test(ruby_names_its_frames_in_every_version),
        cmocka_unit_test(ruby_reads_no_frame_during_a_collection_or_through_a_freed_context),
        cmocka_unit_test(ruby_reads_no_frame_of_a_context_that_contradicts_its_layout),
        cmocka_unit_test(ruby_blames_a_hash_literal_at_the_pc_only_where_the_pc_lags),
        cmocka_unit_test(perl_names_its_frames_in_every_version),
        cmocka_unit_test(perl_reads_nothing_of_an_interpreter_that_is_being_destroyed_or_is_gone),
        cmocka_unit_test(perl_reads_nothing_of_an_interpreter_that_contradicts_its_layout),
        cmocka_unit_test(perl_without_threads_has_frames_only_on_the_thread_that_runs_it),
        cmocka_unit_test(perl_stops_at_the_end_of_a_mapping_in_a_file_name_with_no_terminator),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
