#include "jvm/wire/mirror.h"

#include "inspection/snapshot.h"
#include "jvm/wire/names.h"
#include "jvm/wire/unicode.h"

#include <string.h>

#define ANCESTRY_MAX 256 // a peer could make up a cycle
#define FIELDS_MAX 65535 // as in a class file

struct mirror *mirror_create(int fd, const char *peer, bool is_agent)
{
    struct mirror *mirror = xcalloc(1, sizeof *mirror);
    jdwp_init(&mirror->jdwp, fd, peer, is_agent);
    return mirror;
}

static void class_destroy(struct java_class *class)
{
    vec_each (field, &class->fields) {
        free(field->name);
        free(field->type);
    }
    vec_deinit(&class->fields);
    free(class->name);
    free(class);
}

void classes_deinit(class_list *classes)
{
    vec_each (class, classes)
        free(class->name);
    vec_deinit(classes);
}

void mirror_destroy(struct mirror *mirror)
{
    if (!mirror)
        return;
    jdwp_deinit(&mirror->jdwp);
    map_each (entry, &mirror->classes)
        class_destroy(entry->value);
    map_deinit(&mirror->classes);
    classes_deinit(&mirror->loaded);
    free(mirror);
}

static char *get_type_name(struct packet *reply)
{
    scoped_free char *signature = packet_get_text(reply);
    return name_from_signature(signature ?: "");
}

void mirror_list_classes(struct mirror *mirror)
{
    classes_deinit(&mirror->loaded);
    struct packet *reply = jdwp_call(&mirror->jdwp, JDWP_ALL_CLASSES, &(struct packet){0});
    for (size_t count = packet_get_count(reply, 17); count && !reply->bad; count--) {
        packet_get(reply, 1);
        uint64_t id = packet_get(reply, 8);
        vec_push(&mirror->loaded, (struct named_class){.id = id, .name = get_type_name(reply)});
        packet_get(reply, 4);
    }
}

static void read_fields(struct mirror *mirror, struct java_class *class)
{
    struct packet *reply = jdwp_ask(&mirror->jdwp, JDWP_FIELDS, class->id);
    size_t count = packet_get_count(reply, 20);
    reply->bad |= count > FIELDS_MAX;
    class->unlinked = mirror->jdwp.status != JDWP_OK;
    for (; count && !reply->bad; count--) {
        struct java_field *field = vec_push(&class->fields, (struct java_field){.owner = class});
        field->id = packet_get(reply, 8);
        field->name = unicode_from_modified(packet_get_text(reply)) ?: xstrdup("");
        field->type = get_type_name(reply);
        field->is_static = packet_get(reply, 4) & JDWP_STATIC;
    }
}

static size_t ancestry(const struct java_class *class)
{
    size_t count = 0;
    for (; class; class = class->super)
        count++;
    return count;
}

static const struct java_class *find_class(struct mirror *mirror, uint64_t id, unsigned depth)
{
    struct java_class *class = map_get(&mirror->classes, id);
    if (class && class->unlinked) {
        find_class(mirror, class->super ? class->super->id : 0, depth + 1);
        read_fields(mirror, class);
    }
    if (class || !id)
        return class;
    scoped_free char *signature = packet_get_text(jdwp_ask(&mirror->jdwp, JDWP_SIGNATURE, id));
    if (!signature)
        return NULL;
    class = xcalloc(1, sizeof *class);
    *class =
        (struct java_class){.id = id, .name = name_from_signature(signature), .is_array = *signature == '['};
    if (*signature == 'L' && depth < ANCESTRY_MAX) {
        read_fields(mirror, class);
        class->super =
            find_class(mirror, packet_get(jdwp_ask(&mirror->jdwp, JDWP_SUPERCLASS, id), 8), depth + 1);
    }
    if (depth == ANCESTRY_MAX || ancestry(class) > ANCESTRY_MAX || map_get(&mirror->classes, id))
        jdwp_reject(&mirror->jdwp);
    if (!jdwp_ok(&mirror->jdwp)) {
        class_destroy(class);
        return NULL;
    }
    map_put(&mirror->classes, id, class);
    return class;
}

const struct java_class *mirror_class(struct mirror *mirror, uint64_t id)
{
    return find_class(mirror, id, 0);
}

static const struct java_class *ask_class(struct mirror *mirror, enum jdwp_command command, uint64_t object)
{
    if (!object)
        return NULL;
    struct packet *reply = jdwp_ask(&mirror->jdwp, command, object);
    packet_get(reply, 1);
    return mirror_class(mirror, packet_get(reply, 8));
}

const struct java_class *mirror_class_of(struct mirror *mirror, uint64_t object)
{
    return ask_class(mirror, JDWP_CLASS_OF, object);
}

const struct java_class *mirror_reflected(struct mirror *mirror, uint64_t object)
{
    return ask_class(mirror, JDWP_REFLECTED_TYPE, object);
}

bool class_is(const struct java_class *class, const char *name)
{
    while (class && strcmp(class->name, name) != 0)
        class = class->super;
    return class != NULL;
}

static struct java_value get_untagged(struct packet *packet, char letter)
{
    packet->bad |= !value_width(letter);
    uint64_t bits = packet_get(packet, value_width(letter));
    return packet->bad ? (struct java_value){0} : (struct java_value){.letter = letter, .bits = bits};
}

struct java_value value_get(struct packet *packet)
{
    return get_untagged(packet, (char)packet_get(packet, 1));
}

// Reads the values of the fields from `first` on, or drops them.
static void read_values(struct mirror *mirror, enum jdwp_command command, uint64_t holder, field_list *fields,
                        size_t first)
{
    scoped_packet struct packet request = {0};
    if (first == fields->count)
        return;
    packet_put(&request, holder, 8);
    packet_put(&request, fields->count - first, 4);
    for (size_t i = first; i < fields->count; i++)
        packet_put(&request, fields->items[i].field->id, 8);
    struct packet *reply = jdwp_call(&mirror->jdwp, command, &request);
    reply->bad |= packet_get(reply, 4) != fields->count - first;
    for (size_t i = first; i < fields->count; i++)
        fields->items[i].value = value_get(reply);
    if (reply->bad)
        fields->count = first;
}

static void list_instance_fields(const struct java_class *class, field_list *fields)
{
    if (!class)
        return;
    list_instance_fields(class->super, fields);
    vec_each (field, &class->fields)
        if (!field->is_static)
            vec_push(fields, (struct named_value){.field = field});
}

void mirror_fields(struct mirror *mirror, uint64_t object, field_list *fields)
{
    size_t first = fields->count;
    list_instance_fields(mirror_class_of(mirror, object), fields);
    read_values(mirror, JDWP_VALUES, object, fields, first);
}

void mirror_statics(struct mirror *mirror, const struct java_class *class, field_list *fields)
{
    size_t first = fields->count;
    vec_each (field, &class->fields)
        if (field->is_static)
            vec_push(fields, (struct named_value){.field = field});
    read_values(mirror, JDWP_STATIC_VALUES, class->id, fields, first);
}

struct java_value mirror_field(struct mirror *mirror, uint64_t object, const char *name)
{
    scoped_vec field_list fields = {0};
    list_instance_fields(mirror_class_of(mirror, object), &fields);
    vec_each (item, &fields) {
        if (strcmp(item->field->name, name) == 0) {
            field_list one = {.items = item, .count = 1};
            read_values(mirror, JDWP_VALUES, object, &one, 0);
            return item->value;
        }
    }
    return (struct java_value){0};
}

uint64_t mirror_follow(struct mirror *mirror, uint64_t object, const char *name)
{
    struct java_value value = mirror_field(mirror, object, name);
    return value_is_object(value.letter) ? value.bits : 0;
}

size_t mirror_length(struct mirror *mirror, uint64_t array)
{
    return array ? packet_get(jdwp_ask(&mirror->jdwp, JDWP_ARRAY_LENGTH, array), 4) : 0;
}

void mirror_elements(struct mirror *mirror, uint64_t array, size_t first, size_t count, value_list *values)
{
    scoped_packet struct packet request = {0};
    size_t length = mirror_length(mirror, array);
    if (first >= length || !count)
        return;
    count = MIN(count, length - first);
    packet_put(&request, array, 8);
    packet_put(&request, first, 4);
    packet_put(&request, count, 4);
    struct packet *reply = jdwp_call(&mirror->jdwp, JDWP_ARRAY_VALUES, &request);
    char letter = (char)packet_get(reply, 1);
    reply->bad |= packet_get_count(reply, value_width(letter)) != count;
    while (!reply->bad && count--)
        vec_push(values, value_is_object(letter) ? value_get(reply) : get_untagged(reply, letter));
}

static void list_instances(struct mirror *mirror, enum jdwp_command command, uint64_t class, size_t limit,
                           id_list *objects)
{
    scoped_packet struct packet request = {0};
    packet_put(&request, class, 8);
    packet_put(&request, limit, 4);
    struct packet *reply = jdwp_call(&mirror->jdwp, command, &request);
    limit *= command == AGENT_LARGEST ? 2 : 1; // for ties
    for (size_t count = packet_get_count(reply, 9); count && limit; count--, limit--)
        vec_push(objects, value_get(reply).bits);
}

void mirror_instances(struct mirror *mirror, uint64_t class, size_t limit, id_list *objects)
{
    list_instances(mirror, JDWP_INSTANCES, class, limit, objects);
}

void mirror_largest(struct mirror *mirror, uint64_t class, size_t limit, id_list *objects)
{
    list_instances(mirror, AGENT_LARGEST, class, limit, objects);
}

int64_t mirror_size(struct mirror *mirror, uint64_t object)
{
    uint64_t size =
        mirror->jdwp.is_agent && object ? packet_get(jdwp_ask(&mirror->jdwp, AGENT_SIZE, object), 8) : 0;
    return size && size <= INT64_MAX ? (int64_t)size : UNKNOWN;
}
