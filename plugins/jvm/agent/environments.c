#include "jvm/agent/agent.h"

static jvmtiEnv *create(JavaVM *vm, jvmtiCapabilities wanted)
{
    jvmtiEnv *env = NULL;
    wanted.can_get_line_numbers = wanted.can_get_source_file_name = 1;
    if (JNI(vm, GetEnv, (void **)&env, JVMTI_VERSION_1_2) != JNI_OK)
        return NULL;
    if (JVMTI(env, AddCapabilities, &wanted) == JVMTI_ERROR_NONE)
        return env;
    (*env)->DisposeEnvironment(env);
    return NULL;
}

jvmtiEnv *tags_create(JavaVM *vm)
{
    return create(vm, (jvmtiCapabilities){.can_tag_objects = 1});
}

jvmtiEnv *events_env(JavaVM *vm)
{
    static jvmtiEnv *env;
    static const jvmtiEventCallbacks callbacks = {
        .GarbageCollectionStart = on_collection_start,
        .GarbageCollectionFinish = on_collection_finish,
        .SampledObjectAlloc = on_sample,
    };
    if (!env && (env = create(vm, (jvmtiCapabilities){.can_generate_garbage_collection_events = 1})))
        JVMTI(env, SetEventCallbacks, &callbacks, sizeof callbacks);
    return env;
}

void jvmti_free(jvmtiEnv *env, void *memory)
{
    JVMTI(env, Deallocate, memory);
}
