#include "vm.h"

#include "jvm/wire/protocol.h"
#include "jvm/wire/transfer.h"

#define SLOTS 10
#define CALLS_MAX 5000
#define FIELD_ID(class, index) ((class) * SLOTS + (index))

enum class_id {
    HOLDER = 1,
    STRING,
    BYTES,
    OBJECTS,
    CLASS,
    NUMBER,
    WEAK,
    RUBY_BASIC,
    RUBY_MODULE,
    RUBY_CLASS,
    RUBY_ARRAY,
    RUBY_STRING,
    RUBY_SYMBOL,
    RUBY_PARTS,
    CLASSES
};

// A field is its type's letter and its name; one whose name begins with a dollar is static.
static const struct class
{
    const char *signature;
    enum class_id super;
    const char *fields[SLOTS];
} classes[CLASSES] = {
    [HOLDER] = {"Lapp/Holder;",
                0,
                {"Lname", "Litems", "Zflag", "Cletter", "Fshare", "Dmean", "Lbox", "L$all"}},
    [STRING] = {"Ljava/lang/String;", 0, {"Lvalue", "Bcoder"}},
    [BYTES] = {.signature = "[B"},
    [OBJECTS] = {.signature = "[Ljava/lang/Object;"},
    [CLASS] = {.signature = "Ljava/lang/Class;"},
    [NUMBER] = {"Ljava/lang/Number;", 0, {"Jvalue"}},
    [WEAK] = {"Ljava/lang/ref/Reference;", 0, {"Lreferent"}},
    [RUBY_BASIC] = {"Lorg/jruby/RubyBasicObject;", 0, {"LmetaClass", "LvarTable", "Lvar0"}},
    [RUBY_MODULE] = {"Lorg/jruby/RubyModule;", RUBY_BASIC, {[3] = "LbaseName", "Lparent"}},
    [RUBY_CLASS] = {"Lorg/jruby/RubyClass;", RUBY_MODULE, {[5] = "LrealClass", "LvariableTableManager"}},
    [RUBY_ARRAY] = {"Lorg/jruby/RubyArray;", RUBY_BASIC, {[3] = "Lvalues", "Ibegin", "IrealLength", "Lcar"}},
    [RUBY_STRING] = {"Lorg/jruby/RubyString;", RUBY_BASIC, {[3] = "Lvalue"}},
    [RUBY_SYMBOL] = {"Lorg/jruby/RubySymbol;", RUBY_BASIC, {[3] = "Lsymbol"}},
    [RUBY_PARTS] = {"Lorg/jruby/Parts;", 0, {"LvariableNames", "Lbytes", "Ibegin", "IrealSize"}},
};

// A field's place among its class's is its place in `values`. An array has its length first.
static const struct object {
    uint64_t class, values[SLOTS];
} sound[] = {
    [VM_HOLDER] = {HOLDER, {VM_STRING, VM_ARRAY, 1, 0xe9, 0x3fc00000, 0x3fb999999999999a, 6, VM_HOLDER}},
    [VM_STRING] = {STRING, {3}},
    [3] = {BYTES, {4, 'U', 's', 'e', 'r'}},
    [VM_ARRAY] = {OBJECTS, {4, VM_STRING, VM_RUBY_OBJECT, 12, 13}},
    [VM_CLASS] = {CLASS, {HOLDER}},
    [6] = {NUMBER, {-5ULL}},
    [7] = {WEAK, {VM_STRING}},
    [VM_RUBY_OBJECT] = {RUBY_BASIC, {9, VM_ARRAY, VM_RUBY_ARRAY}},
    [9] = {RUBY_CLASS, {9, [3] = VM_STRING, 0, 9, 10}},
    [10] = {RUBY_PARTS, {11, 3, 1, 3}},
    [11] = {OBJECTS, {2, VM_STRING, VM_STRING}},
    [12] = {RUBY_STRING, {9, [3] = 10}},
    [13] = {RUBY_SYMBOL, {9, [3] = VM_STRING}},
    [VM_RUBY_ARRAY] = {RUBY_ARRAY, {9, [3] = VM_ARRAY, 1, 2, 12}},
};

#define OBJECT_COUNT COUNT_OF(sound)

static struct {
    struct object heap[OBJECT_COUNT];
    struct input lies;
    struct packet output;
    unsigned calls;
} vm;

static const struct object *object_at(uint64_t id)
{
    return &vm.heap[id % OBJECT_COUNT];
}

static const struct class *class_at(uint64_t id)
{
    return &classes[id % CLASSES];
}

static void put_value(struct packet *reply, char letter, uint64_t value)
{
    packet_put(reply, (uint8_t)letter, 1);
    packet_put(reply, value, value_width(letter));
}

static void put_frame(struct packet *reply)
{
    packet_put_text(reply, classes[HOLDER].signature);
    packet_put_text(reply, "grow");
    packet_put_text(reply, "Holder.java");
    packet_put(reply, 12, 4);
}

// These answer with a list: each writes the items, and gives their number.

static size_t list_classes(struct packet *items)
{
    for (enum class_id id = 1; id < CLASSES; id++) {
        put_value(items, 'L', id);
        packet_put_text(items, classes[id].signature);
        packet_put(items, 7, 4);
    }
    return CLASSES - 1;
}

static size_t list_fields(struct packet *items, uint64_t class)
{
    size_t count = 0;
    for (size_t i = 0; i < SLOTS; i++) {
        const char *field = class_at(class)->fields[i];
        if (!field)
            continue;
        packet_put(items, FIELD_ID(class % CLASSES, i), 8);
        packet_put_text(items, field + 1);
        packet_put_text(items, (char[]){*field, '\0'});
        packet_put(items, field[1] == '$' ? JDWP_STATIC : 0, 4);
        count++;
    }
    return count;
}

static size_t list_values(struct packet *items, const struct object *object, struct packet *request)
{
    size_t count = packet_get_count(request, 8);
    for (size_t i = 0; i < count; i++) {
        uint64_t field = packet_get(request, 8);
        put_value(items, *(class_at(field / SLOTS)->fields[field % SLOTS] ?: "I"),
                  object->values[field % SLOTS]);
    }
    return count;
}

static size_t list_elements(struct packet *items, const struct object *array, struct packet *request)
{
    size_t first = packet_get(request, 4), count = packet_get(request, 4);
    for (size_t i = first; i < first + MIN(count, 200); i++) {
        if (array->class == BYTES)
            packet_put(items, array->values[(i + 1) % SLOTS], 1);
        else
            put_value(items, 'L', array->values[(i + 1) % SLOTS]);
    }
    return count;
}

static size_t list_instances(struct packet *items, uint64_t class)
{
    for (size_t id = 1; id < OBJECT_COUNT; id++)
        if (vm.heap[id].class == class)
            put_value(items, 'L', id);
    return items->size / 9;
}

static bool refers(size_t id, uint64_t referent)
{
    for (size_t i = 0; i < SLOTS; i++)
        if (vm.heap[id].values[i] == referent)
            return true;
    return false;
}

static size_t list_referrers(struct packet *items, uint64_t referent)
{
    for (size_t id = 1; id < OBJECT_COUNT; id++)
        if (refers(id, referent))
            put_value(items, vm.heap[id].class == OBJECTS ? '[' : 'L', id);
    return items->size / 9;
}

// The array is also on a stack.
static size_t list_edges(struct packet *items, struct packet *request)
{
    size_t edges = 0;
    for (size_t which = 0, count = packet_get(request, 8) & UINT32_MAX; which < count; which++) {
        uint64_t referent = packet_get(request, 8);
        for (size_t id = 0; id < OBJECT_COUNT; id++) {
            if (id ? !refers(id, referent) : referent != VM_ARRAY)
                continue;
            packet_put(items, which, 4);
            packet_put(items, !id ? EDGE_STACK : vm.heap[id].class == OBJECTS ? EDGE_ELEMENT : EDGE_FIELD, 1);
            packet_put(items, id, 8);
            packet_put(items, 0, 4);
            if (!id)
                put_frame(items);
            edges++;
        }
    }
    return edges;
}

static void put_words(struct packet *reply, const uint64_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        packet_put(reply, words[i], 8);
}

#define PUT_WORDS(reply, ...) \
    put_words(reply, (const uint64_t[]){__VA_ARGS__}, sizeof((const uint64_t[]){__VA_ARGS__}) / 8)

static size_t list(enum jdwp_command command, struct packet *request, struct packet *items)
{
    uint64_t id = command == AGENT_REFERRERS ? 0 : packet_get(request, 8);
    switch (command) {
    case JDWP_ALL_CLASSES:
        return list_classes(items);
    case JDWP_FIELDS:
        return list_fields(items, id);
    case JDWP_VALUES:
        return list_values(items, object_at(id), request);
    case JDWP_STATIC_VALUES:
        return list_values(items, object_at(VM_HOLDER), request);
    case JDWP_ARRAY_VALUES:
        return list_elements(items, object_at(id), request);
    case JDWP_INSTANCES:
        return list_instances(items, id);
    case JDWP_REFERRING_OBJECTS:
        return list_referrers(items, id);
    case AGENT_REFERRERS:
        return list_edges(items, request);
    case AGENT_GROUPS:
        return PUT_WORDS(items, RUBY_BASIC, 9, 3, 72), 1;
    case AGENT_COLLECTIONS:
        return PUT_WORDS(items, 1000, 5000, 1, 0, 900, 8192, 2, 0, 100, 16384), 1;
    case AGENT_SITES:
        PUT_WORDS(items, 512, 4096, 256, 256, 2048, 0, 0);
        packet_put_text(items, "Lrubyobj/A/B;");
        packet_put(items, 1, 4);
        put_frame(items);
        return 1;
    default:
        return 0;
    }
}

// What comes before a reply's list. One that should have none ends with an empty one, which nobody reads.
static void put_head(enum jdwp_command command, uint64_t id, struct packet *reply)
{
    switch (command) {
    case JDWP_ID_SIZES:
        return PUT_WORDS(reply, 0x800000008, 0x800000008, 0x800000000);
    case JDWP_SIGNATURE:
        return packet_put_text(reply, class_at(id)->signature);
    case JDWP_SUPERCLASS:
        return PUT_WORDS(reply, class_at(id)->super);
    case JDWP_CLASS_OF:
        return put_value(reply, 'L', object_at(id)->class);
    case JDWP_REFLECTED_TYPE:
        return put_value(reply, 'L', object_at(id)->values[0]);
    case JDWP_ARRAY_LENGTH:
        return packet_put(reply, object_at(id)->values[0], 4);
    case JDWP_ARRAY_VALUES:
        return packet_put(reply, object_at(id)->class == BYTES ? 'B' : 'L', 1);
    case AGENT_SIZE:
        return PUT_WORDS(reply, 24);
    case AGENT_SITES:
        return PUT_WORDS(reply, 0);
    case AGENT_COLLECTIONS:
        return packet_put(reply, 1, 1), PUT_WORDS(reply, 3, 1, 200, 16384, 0);
    default:
        return;
    }
}

struct lie {
    uint64_t width; // of the bytes that it replaces in a reply; 0 if it is about the heap
    uint64_t subject, place, value;
};

static struct lie take_lie(struct input *lies)
{
    struct lie lie = {.width = input_take(lies, 1) % 9};
    lie.subject = input_take(lies, 2);
    lie.place = input_take(lies, 1);
    lie.value = input_take(lies, 8);
    return lie;
}

// The subject is the number of the call.
static void falsify(uint8_t *message, size_t size)
{
    for (struct input lies = vm.lies; lies.size;) {
        struct lie lie = take_lie(&lies);
        if (lie.subject % 512 == vm.calls % 512)
            memcpy(message + lie.place % size, &lie.value, MIN(lie.width, size - lie.place % size));
    }
}

void vm_start(struct input lies)
{
    memcpy(vm.heap, sound, sizeof sound);
    packet_deinit(&vm.output);
    vm.calls = 0;
    for (vm.lies = lies; lies.size;) {
        struct lie lie = take_lie(&lies);
        struct object *object = &vm.heap[lie.subject % OBJECT_COUNT];
        if (!lie.width)
            *(lie.place % 16 < SLOTS ? &object->values[lie.place % 16] : &object->class) = lie.value;
    }
}

static void answer(struct packet request)
{
    scoped_packet struct packet reply = {0}, items = {0};
    uint32_t serial = (uint32_t)packet_get(&request, 8);
    enum jdwp_command command = packet_get(&request, 3);
    put_head(command, packet_get((struct packet[]){request}, 8), &reply);
    packet_put(&reply, list(command, &request, &items), 4);
    packet_put_bytes(&reply, items.bytes, items.size);
    packet_put_message(&vm.output, serial, JDWP_REPLY_FLAG, JDWP_OK, &reply);
}

__typeof__(transfer_send) __wrap_transfer_send;
__typeof__(transfer_receive) __wrap_transfer_receive;

bool __wrap_transfer_send(int fd, const struct packet *packet, const struct timeout *timeout,
                          struct error *err)
{
    (void)fd, (void)timeout;
    if (vm.output.position == vm.output.size)
        vm.output.position = vm.output.size = 0;
    size_t start = vm.output.size;
    if (vm.calls)
        answer(*packet);
    else
        packet_put_bytes(&vm.output, JDWP_HANDSHAKE, strlen(JDWP_HANDSHAKE));
    falsify(vm.output.bytes + start, vm.output.size - start);
    return ++vm.calls < CALLS_MAX || error_set(err, "the VM has ended");
}

bool __wrap_transfer_receive(int fd, struct packet *packet, size_t size, bool *ended,
                             const struct timeout *timeout, struct error *err)
{
    (void)fd, (void)timeout;
    size_t count = MIN(size - MIN(size, packet->size), vm.output.size - vm.output.position);
    packet_put_bytes(packet, vm.output.bytes + vm.output.position, count);
    vm.output.position += count;
    return packet->size >= size || (ended ? *ended = true : error_set(err, "the VM has ended"));
}
