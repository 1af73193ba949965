// The reader of Java frames. The input is a byte that chooses the variant, and then damage to a sound thread.
#include "fuzz.h"

#include "../support/models/java_script.h"

// Unlike a script's, the function may take the room that the file's name leaves.
static void check_name(const struct script_name *name)
{
    REQUIRE(name->size <= sizeof name->text);
    size_t file = strnlen(name->text, name->size);
    REQUIRE(file + 1 < name->size &&
            strnlen(name->text + file + 1, name->size - file - 1) == name->size - file - 2);
}

DAMAGE_HARNESS(java_script)
{
    scoped_script_model struct script_model model = java_script_model(input_take(&input, 1) % JAVA_VARIANTS);
    struct script_stack sound = script_model_walk(&model, true);
    model_damage(input.bytes, input.size);
    struct script_stack damaged = script_model_walk(&model, true);
    for (size_t i = 0; i < damaged.count; i++)
        check_name(&damaged.frames[i].name);
    return damaged.count == SCRIPT_MODEL_FRAMES && damaged.frames[0].key == sound.frames[0].key;
}
