#include "jvm/agent/agent.h"

static jint line_of(jvmtiEnv *env, jvmtiFrameInfo frame)
{
    jint count = 0;
    jvmtiLineNumberEntry *table = NULL, best = {.start_location = -1};
    if (JVMTI(env, GetLineNumberTable, frame.method, &count, &table) != JVMTI_ERROR_NONE)
        return 0;
    for (jint i = 0; i < count; i++)
        if (table[i].start_location <= frame.location && table[i].start_location > best.start_location)
            best = table[i];
    jvmti_free(env, table);
    return best.line_number;
}

void put_frame(struct packet *packet, jvmtiEnv *env, JNIEnv *jni, jvmtiFrameInfo frame)
{
    char *signature = NULL, *method = NULL, *file = NULL;
    jclass class = NULL;
    if (JVMTI(env, GetMethodDeclaringClass, frame.method, &class) == JVMTI_ERROR_NONE) {
        JVMTI(env, GetClassSignature, class, &signature, NULL);
        JVMTI(env, GetMethodName, frame.method, &method, NULL, NULL);
        JVMTI(env, GetSourceFileName, class, &file);
    }
    char *texts[] = {signature, method, file};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        packet_put_text(packet, texts[i]);
        jvmti_free(env, texts[i]);
    }
    packet_put(packet, class ? (uint32_t)line_of(env, frame) : 0, 4);
    JNI(jni, DeleteLocalRef, class);
}
