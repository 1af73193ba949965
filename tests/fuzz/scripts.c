// The script readers. The input is a byte that chooses the version, and then damage to a sound thread.
#include "fuzz.h"

#include "../support/models/runtimes.h"
#include "../support/models/scripts.h"

static void check_name(const struct script_name *name)
{
    size_t file = strnlen(name->text, sizeof name->text);
    REQUIRE(file <= SCRIPT_FILE_MAX && file < name->size && name->size <= sizeof name->text);
    size_t function = strnlen(name->text + file + 1, SCRIPT_FUNCTION_MAX + 1);
    REQUIRE(function <= SCRIPT_FUNCTION_MAX && name->size <= file + function + 2);
}

static bool same_line(const struct script_frame *a, const struct script_frame *b)
{
    return a->name.line == b->name.line && strcmp(a->name.text, b->name.text) == 0;
}

// The agent describes each key once, so a key that outlived a change of line would blame the wrong line.
static void check_keys(const struct script_stack *before, const struct script_stack *after)
{
    for (const struct script_frame *frame = after->frames; frame < after->frames + after->count; frame++) {
        check_name(&frame->name);
        for (const struct script_frame *old = before->frames; old < before->frames + before->count; old++)
            REQUIRE(frame->key != old->key || same_line(frame, old));
    }
    if (after->count && after->top_key && after->top_key == before->top_key)
        REQUIRE(same_line(after->frames, before->frames));
}

static bool damage_and_walk(struct script_model sound, struct input input)
{
    scoped_script_model struct script_model model = sound;
    struct script_stack lines = script_model_walk(&model, false), stack = script_model_walk(&model, true);
    model_damage(input.bytes, input.size);
    struct script_stack damaged = script_model_walk(&model, false);
    check_keys(&lines, &damaged);
    damaged = script_model_walk(&model, true);
    check_keys(&stack, &damaged);
    return damaged.count == SCRIPT_MODEL_FRAMES && same_line(damaged.frames, stack.frames);
}

DAMAGE_HARNESS(python_script)
{
    unsigned minor = PYTHON_MINOR_FIRST + input_take(&input, 1) % PYTHON_MINORS;
    return damage_and_walk(python_script_model(minor), input);
}

DAMAGE_HARNESS(ruby_script)
{
    unsigned minor = RUBY_MINOR_FIRST + input_take(&input, 1) % RUBY_MINORS;
    return damage_and_walk(ruby_script_model(minor), input);
}

DAMAGE_HARNESS(perl_script)
{
    uint64_t choice = input_take(&input, 1);
    return damage_and_walk(perl_script_model(PERL_MODEL_VERSION(choice / 2), choice & 1), input);
}
