// What is in an object. The collector neither moves nor frees one that our stack points to.
#include "base/utf8.h"
#include "mono/library/library.h"

#include <mono/metadata/attrdefs.h>
#include <stdio.h>

#define GLIMPSE_CHARS 200
#define GLIMPSE_BYTES (4 * GLIMPSE_CHARS + 48)
#define NAME_BYTES 512

static void quote(const mono_unichar2 *chars, size_t length, char *out)
{
    *out++ = '"';
    for (size_t i = 0; i < length && i < GLIMPSE_CHARS; i++) {
        uint32_t code = chars[i];
        if (code >> 10 == 0x36 && i + 1 < length && chars[i + 1] >> 10 == 0x37)
            code = 0x10000 + ((code & 0x3ff) << 10 | (chars[++i] & 0x3ff));
        out += utf8_encode(!code || code >> 11 == 0x1b ? 0xfffd : code, out);
    }
    snprintf(out, 40, length > GLIMPSE_CHARS ? "\"... (%zu characters)" : "\"", length);
}

static uint32_t glimpse(MonoObject *object)
{
    char text[GLIMPSE_BYTES];
    MonoClass *class = mono_object_get_class(object);
    if (class == mono_get_string_class())
        quote(mono_string_chars((MonoString *)object), (size_t)mono_string_length((MonoString *)object),
              text);
    else if (mono_class_get_rank(class))
        snprintf(text, sizeof text, "length %zu", (size_t)mono_array_length((MonoArray *)object));
    else
        return 0;
    return answer_text(text);
}

static uint32_t plain_value(MonoType *type, const void *at)
{
    char text[GLIMPSE_BYTES];
#define SHOW(format, c_type) snprintf(text, sizeof text, format, *(const c_type *)at)
    switch (mono_type_get_type(mono_type_get_underlying_type(type))) {
    case MONO_TYPE_BOOLEAN:
        return answer_text(*(const uint8_t *)at ? "true" : "false");
    case MONO_TYPE_CHAR:
        quote(at, 1, text);
        break;
    case MONO_TYPE_I1:
        SHOW("%d", int8_t);
        break;
    case MONO_TYPE_U1:
        SHOW("%d", uint8_t);
        break;
    case MONO_TYPE_I2:
        SHOW("%d", int16_t);
        break;
    case MONO_TYPE_U2:
        SHOW("%d", uint16_t);
        break;
    case MONO_TYPE_I4:
        SHOW("%d", int32_t);
        break;
    case MONO_TYPE_U4:
        SHOW("%u", uint32_t);
        break;
    case MONO_TYPE_I8:
        SHOW("%ld", int64_t);
        break;
    case MONO_TYPE_U8:
        SHOW("%lu", uint64_t);
        break;
    case MONO_TYPE_R4:
        SHOW("%.9g", float);
        break;
    case MONO_TYPE_R8:
        SHOW("%.17g", double);
        break;
    case MONO_TYPE_I:
    case MONO_TYPE_U:
    case MONO_TYPE_PTR:
    case MONO_TYPE_FNPTR:
        SHOW("0x%lx", uint64_t);
        break;
    default:
        return 0;
    }
    return answer_text(text);
}

void visit_value(struct visit *visit, const char *name, MonoType *type, const char *at)
{
    if (mono_type_is_struct(type)) // its offsets count a header that it has only when boxed
        visit_fields(visit, name, mono_class_from_mono_type(type), at - sizeof(MonoObject));
    else
        visit->leaf(visit, name, type, at);
}

void visit_fields(struct visit *visit, const char *prefix, MonoClass *class, const char *object)
{
    if (mono_class_get_parent(class))
        visit_fields(visit, prefix, mono_class_get_parent(class), object);
    void *cursor = NULL;
    for (MonoClassField *field; (field = mono_class_get_fields(class, &cursor));) {
        char name[NAME_BYTES];
        snprintf(name, sizeof name, "%s%s%s", prefix, *prefix ? "." : "", mono_field_get_name(field));
        visit->declarer = *prefix ? visit->declarer : class;
        if (!(mono_field_get_flags(field) & MONO_FIELD_ATTR_STATIC))
            visit_value(visit, name, mono_field_get_type(field), object + mono_field_get_offset(field));
    }
}

static const char *element_at(MonoObject *array, size_t index)
{
    return mono_array_addr_with_size((MonoArray *)array,
                                     mono_array_element_size(mono_object_get_class(array)), index);
}

static void visit_element(struct visit *visit, MonoObject *array, size_t index)
{
    char name[32];
    snprintf(name, sizeof name, "[%zu]", index);
    visit_value(visit, name, mono_class_get_type(mono_class_get_element_class(mono_object_get_class(array))),
                element_at(array, index));
}

void answer_object(MonoObject *object)
{
    answer_add((struct shared_row){.id = id_of(object),
                                   .type = answer_class(mono_object_get_class(object)),
                                   .value = glimpse(object),
                                   .bytes = (mono_object_get_size(object) + 7UL) & ~7UL});
}

static void add_field(struct visit *visit, const char *name, MonoType *type, const char *at)
{
    if (shared->head.answer.total++ >= visit->limit)
        return;
    bool points = mono_type_is_reference(type);
    MonoObject *object = points ? *(MonoObject *const volatile *)at : NULL;
    answer_add((struct shared_row){
        .field = answer_text(name),
        .id = object ? id_of(object) : 0,
        .type = answer_class(object ? mono_object_get_class(object) : mono_class_from_mono_type(type)),
        .value = object   ? glimpse(object)
                 : points ? answer_text("null")
                          : plain_value(type, at)});
}

static void add_elements(struct visit *visit, MonoObject *array)
{
    uint64_t *total = &shared->head.answer.total;
    size_t length = mono_array_length((MonoArray *)array), done = 0;
    while (done < length && *total < visit->limit)
        visit_element(visit, array, done++);
    *total = done ? *total / done * length : 0;
}

void answer_fields(const struct shared_request *request)
{
    MonoObject *volatile object = id_require(request->id);
    if (!object)
        return;
    MonoClass *class = mono_object_get_class(object);
    struct visit visit = {.leaf = add_field, .limit = request->limit};
    shared->head.answer.type = answer_class(class);
    if (class == mono_get_string_class())
        answer_add((struct shared_row){
            .field = answer_text("text"), .type = answer_class(class), .value = glimpse(object)});
    else if (mono_class_get_rank(class))
        add_elements(&visit, object);
    else
        visit_fields(&visit, "", class, (const char *)object);
}
