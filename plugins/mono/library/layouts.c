// The names of the places that hold references: in objects, in static data and in threads. Only what Mono has
// already set up is asked about, so no class is loaded and no constructor runs.
#include "mono/library/library.h"

#include <mono/metadata/attrdefs.h>
#include <mono/metadata/threads.h>
#include <stdio.h>
#include <string.h>

#define SPECIAL_STATIC UINT32_MAX // the offset of a field that each thread, or each context, has for itself

// Exported, but in no installed header.
__attribute__((weak)) void *mono_vtable_get_static_field_data(MonoVTable *vtable);

static bool is_within(const char *name, const char *space)
{
    size_t length = strlen(space);
    return strncmp(name, space, length) == 0 && (!name[length] || name[length] == '.');
}

static bool is_library(MonoClass *class)
{
    MonoImage *image = mono_class_get_image(class);
    const char *name = mono_image_get_name(image) ?: "";
    return image == mono_get_corlib() || is_within(name, "System") || is_within(name, "Microsoft") ||
           strstr(mono_image_get_filename(image) ?: "", "/mono/gac/");
}

static uint16_t flags_of(MonoClass *class)
{
    if (!is_library(class))
        return 0;
    while (mono_class_get_nesting_type(class))
        class = mono_class_get_nesting_type(class);
    return ROW_OF_LIBRARY |
           (is_within(mono_class_get_namespace(class), "System.Collections") ? ROW_OF_COLLECTION : 0);
}

// An entry, a node or a table of a standard collection, or an array of those.
static bool is_inside_collection(MonoClass *class)
{
    class = mono_class_get_rank(class) ? mono_class_get_element_class(class) : class;
    return flags_of(class) & ROW_OF_COLLECTION &&
           (mono_class_get_nesting_type(class) ||
            strcmp(mono_class_get_name(class), "LinkedListNode`1") == 0);
}

static void add_reference(struct visit *visit, const char *name, MonoType *type, const char *at)
{
    if (!mono_type_is_reference(type))
        return;
    struct shared_row row = visit->row;
    row.type = answer_text(name);
    row.flags = flags_of(visit->declarer);
    *(row.kind == ROW_THREAD_STATIC ? &row.bytes : &row.id) = (uintptr_t)at;
    answer_add(row);
}

void answer_layout(MonoClass *class)
{
    bool is_array = mono_class_get_rank(class);
    answer_add(
        (struct shared_row){.kind = ROW_CLASS,
                            .type = answer_class(class),
                            .flags = (is_inside_collection(class) ? ROW_OF_COLLECTION : 0) |
                                     (is_array || class == mono_get_string_class() ? ROW_HAS_LENGTH : 0) |
                                     (mono_class_is_delegate(class) ? ROW_DELEGATE : 0),
                            .id = (uintptr_t) class,
                            .bytes = is_array ? (uint64_t)mono_array_element_size(class) : 0});
    struct visit visit = {.leaf = add_reference, .declarer = class, .row.kind = ROW_MEMBER};
    if (is_array)
        visit_value(&visit, "", mono_class_get_type(mono_class_get_element_class(class)), NULL);
    else
        visit_fields(&visit, "", class, NULL);
}

static uint64_t word_field(const MonoObject *object, const char *name)
{
    MonoClassField *field =
        object ? mono_class_get_field_from_name(mono_object_get_class((MonoObject *)object), name) : NULL;
    return field ? *(const volatile uint64_t *)((const char *)object + mono_field_get_offset(field)) : 0;
}

void answer_thread(MonoObject *thread)
{
    const MonoObject *internal = (MonoObject *)word_field(thread, "internal_thread");
    uint64_t static_data = word_field(internal, "static_data");
    if (!static_data) // it does not run, and its lock may have been finalized
        return;
    char number[16], *name = mono_thread_get_name_utf8((MonoThread *)thread);
    snprintf(number, sizeof number, "%d", mono_thread_get_managed_id((MonoThread *)thread));
    answer_add((struct shared_row){.kind = ROW_THREAD,
                                   .type = answer_text(name && *name ? name : number),
                                   .id = word_field(internal, "thread_id"),
                                   .bytes = static_data});
    mono_free(name);
}

static void answer_static(MonoClassField *field, MonoClass *class, const char *data)
{
    char name[1024], *owner = class_name(class);
    snprintf(name, sizeof name, "%s.%s", owner, mono_field_get_name(field));
    mono_free(owner);
    uint32_t offset = mono_field_get_offset(field);
    bool special = offset == SPECIAL_STATIC;
    struct visit visit = {.leaf = add_reference,
                          .declarer = class,
                          .row = {.kind = special ? ROW_THREAD_STATIC : ROW_STATIC, .id = (uintptr_t)field}};
    if (special || data)
        visit_value(&visit, name, mono_field_get_type(field), special ? NULL : data + offset);
}

static void answer_vtable(MonoVTable *vtable)
{
    MonoClass *class = mono_vtable_class(vtable);
    void *cursor = NULL;
    for (MonoClassField *field; (field = mono_class_get_fields(class, &cursor));) {
        uint32_t flags = mono_field_get_flags(field);
        if (flags & MONO_FIELD_ATTR_STATIC && !(flags & (MONO_FIELD_ATTR_LITERAL | MONO_FIELD_ATTR_HAS_RVA)))
            answer_static(field, class, mono_vtable_get_static_field_data(vtable));
    }
}

// The inspector found the vtables in a table that Mono does not publish, so Mono must vouch for each.
static void answer_domain(MonoDomain *domain, void *context)
{
    const struct shared_request *request = context;
    for (size_t i = 0; i < request->limit; i++) {
        MonoVTable *vtable = (MonoVTable *)shared->pointers[i];
        if (mono_vtable_domain(vtable) == domain && mono_domain_owns_vtable_slot(domain, vtable))
            answer_vtable(vtable);
    }
}

static void answer_domains(void *request)
{
    mono_domain_foreach(answer_domain, request);
}

void answer_statics(const struct shared_request *request)
{
    if (mono_vtable_get_static_field_data)
        unloading_guard(answer_domains, (void *)request);
}
