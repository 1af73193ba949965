#include "jvm/hotspot/off_heap.h"

#include "arch/cpu.h"
#include "base/map.h"
#include "jvm/hotspot/hotspot.h"

#include <string.h>

#define CLASSES_MAX (1 << 22)
// From JDK 16, metaspace is reserved in aligned multiples of this.
#define ROOT_CHUNK_BYTES (4 * MIB)
#define NAME_BYTES_MAX 64
#define READ_TRIES 3

// Up to JDK 20, each field is described by six 16-bit numbers.
enum {
    FIELD_NAME = 2,
    FIELD_OFFSET = 8,
    FIELD_BYTES = 12,
    FIELD_TAG_BITS = 2,
};

// Later, these flags each announce one more number.
#define FIELD_OPTIONAL_FLAGS (1 << 0 | 1 << 2 | 1 << 4)

struct reading {
    struct hotspot vm;
    struct space *space;
};

typedef VEC(uint64_t) address_list;

static void reading_deinit(struct reading *reading)
{
    hotspot_deinit(&reading->vm);
}

static bool reading_init(struct reading *reading, struct space *space)
{
    *reading = (struct reading){.space = space};
    return modules_named(space->modules, "libjvm.so") &&
           hotspot_init(&reading->vm, space->modules, ERROR_LOGGED);
}

static uint64_t member(const struct reading *reading, uint64_t object, const char *type, const char *name,
                       size_t bytes)
{
    uint64_t address = object ? hotspot_address(&reading->vm, object, type, name) : 0;
    return address ? space_number(reading->space, address, bytes) : 0;
}

// Without those of arrays. The lists change as we read, so one may end early.
static void list_classes(const struct reading *reading, address_list *classes)
{
    const struct hotspot *vm = &reading->vm;
    int64_t next = hotspot_offset(vm, "Klass", "_next_link"),
            layout = hotspot_offset(vm, "Klass", "_layout_helper");
    size_t steps = 0;
    for (uint64_t loader = hotspot_word(vm, 0, "ClassLoaderDataGraph", "_head");
         loader && next != UNKNOWN && layout != UNKNOWN && steps++ < CLASSES_MAX;
         loader = member(reading, loader, "ClassLoaderData", "_next", WORD))
        for (uint64_t class = member(reading, loader, "ClassLoaderData", "_klasses", WORD);
             class && steps++ < CLASSES_MAX; class = space_word(reading->space, class + (uint64_t)next))
            if ((int32_t)space_number(reading->space, class + (uint64_t)layout, 4) > 0)
                vec_push(classes, class);
}

// The VM does not tell where metaspace is, but its classes lie there, unless they are from the shared
// archive.
static void claim_metaspace(const struct reading *reading, part_claim_list *claims)
{
    const struct hotspot *vm = &reading->vm;
    struct range shared = {hotspot_word(vm, 0, "MetaspaceObj", "_shared_metaspace_base"),
                           hotspot_word(vm, 0, "MetaspaceObj", "_shared_metaspace_top")};
    int64_t pool = hotspot_offset(vm, "InstanceKlass", "_constants"),
            methods = hotspot_offset(vm, "InstanceKlass", "_methods");
    scoped_vec address_list classes = {0};
    SCOPED(map_deinit) struct map claimed = {0};
    if (hotspot_release(vm) >= 16 && pool != UNKNOWN && methods != UNKNOWN)
        list_classes(reading, &classes);
    vec_each (class, &classes) {
        if (range_holds(shared, *class))
            continue;
        uint64_t places[] = {*class, space_word(reading->space, *class + (uint64_t)pool),
                             space_word(reading->space, *class + (uint64_t)methods)};
        for (size_t i = 0; i < COUNT_OF(places); i++) {
            uint64_t start = places[i] & ~(ROOT_CHUNK_BYTES - 1);
            if (!start || start >= ADDRESS_LIMIT || range_holds(shared, places[i]) ||
                map_get(&claimed, start))
                continue;
            map_put(&claimed, start, claims);
            vec_push(claims, (struct part_claim){{start, start + ROOT_CHUNK_BYTES}, PART_METASPACE});
        }
    }
}

void hotspot_find_parts(struct space *space, part_claim_list *claims)
{
    SCOPED(reading_deinit) struct reading reading;
    if (!reading_init(&reading, space))
        return;
    struct range code = {hotspot_word(&reading.vm, 0, "CodeCache", "_low_bound"),
                         hotspot_word(&reading.vm, 0, "CodeCache", "_high_bound")};
    if (code.start && code.start < code.end && code.end < ADDRESS_LIMIT)
        vec_push(claims, (struct part_claim){code, PART_CODE_CACHE});
    claim_metaspace(&reading, claims);
}

static bool symbol_is(const struct reading *reading, uint64_t symbol, const char *text)
{
    char body[NAME_BYTES_MAX];
    size_t length = strlen(text);
    return member(reading, symbol, "Symbol", "_length", 2) == length &&
           space_read(reading->space, hotspot_address(&reading->vm, symbol, "Symbol", "_body"), body,
                      length) &&
           memcmp(body, text, length) == 0;
}

static uint64_t class_named(const struct reading *reading, const address_list *classes, const char *name)
{
    // The boot loader is the oldest, and comes last.
    for (size_t i = classes->count; i-- > 0;)
        if (symbol_is(reading, member(reading, classes->items[i], "Klass", "_name", WORD), name))
            return classes->items[i];
    return 0;
}

static bool constant_is(const struct reading *reading, uint64_t class, uint64_t index, const char *text)
{
    uint64_t pool = member(reading, class, "InstanceKlass", "_constants", WORD);
    return symbol_is(
        reading,
        space_word(reading->space, pool + hotspot_type_bytes(&reading->vm, "ConstantPool") + index * WORD),
        text);
}

// HotSpot's UNSIGNED5.
static uint64_t take_number(struct space *space, uint64_t *at)
{
    uint32_t sum = 0;
    for (unsigned shift = 0, byte = UINT8_MAX; shift <= 24 && byte >= 192; shift += 6)
        sum += ((byte = (unsigned)space_number(space, (*at)++, 1)) - 1) << shift;
    return sum;
}

static uint64_t offset_in_stream(const struct reading *reading, uint64_t class, uint64_t at, const char *name)
{
    struct space *space = reading->space;
    uint64_t count = (uint16_t)take_number(space, &at);
    take_number(space, &at); // the fields that the VM has added
    while (count--) {
        uint64_t numbers[5]; // name, signature, offset, access, flags
        for (size_t i = 0; i < COUNT_OF(numbers); i++)
            numbers[i] = take_number(space, &at);
        if (constant_is(reading, class, numbers[0], name))
            return numbers[2];
        for (int more = __builtin_popcountl(numbers[4] & FIELD_OPTIONAL_FLAGS); more > 0; more--)
            take_number(space, &at);
    }
    return 0;
}

// In an instance, or for a static field in the Class object; 0 if there is no such field.
static uint64_t field_offset(const struct reading *reading, uint64_t class, const char *name)
{
    const uint64_t length_bytes = 4;
    uint64_t stream = member(reading, class, "InstanceKlass", "_fieldinfo_stream", WORD);
    if (stream)
        return offset_in_stream(reading, class, stream + length_bytes, name);
    uint64_t field = member(reading, class, "InstanceKlass", "_fields", WORD) + length_bytes;
    for (uint64_t count = member(reading, class, "InstanceKlass", "_java_fields_count", 2); count--;
         field += FIELD_BYTES)
        if (constant_is(reading, class, space_number(reading->space, field + FIELD_NAME, 2), name))
            return space_number(reading->space, field + FIELD_OFFSET, 4) >> FIELD_TAG_BITS;
    return 0;
}

// Past the cache: a collection may move the object.
static uint64_t static_object(const struct reading *reading, uint64_t class, uint64_t offset)
{
    const struct hotspot *vm = &reading->vm;
    const struct memory *memory = &vm->modules->memory;
    uint64_t mirror = 0, pointer = 0;
    bool narrow = hotspot_flag(vm, "UseCompressedOops", false);
    if (!memory_read(memory, member(reading, class, "Klass", "_java_mirror", WORD), &mirror, WORD) ||
        !memory_read(memory, mirror + offset, &pointer, narrow ? 4 : WORD) || !narrow || !pointer)
        return pointer;
    const char *type = "CompressedOops";
    uint64_t base = hotspot_word(vm, 0, type, "_narrow_oop._base") ?: hotspot_word(vm, 0, type, "_base");
    uint64_t shift = hotspot_word(vm, 0, type, "_narrow_oop._shift") ?: hotspot_word(vm, 0, type, "_shift");
    return base + (pointer << (shift & 31));
}

int64_t hotspot_direct_buffer_bytes(struct space *space)
{
    SCOPED(reading_deinit) struct reading reading;
    scoped_vec address_list classes = {0};
    if (!reading_init(&reading, space) || hotspot_release(&reading.vm) < 17 ||
        hotspot_flag(&reading.vm, "UseZGC", false) || hotspot_flag(&reading.vm, "UseShenandoahGC", false))
        return UNKNOWN;
    list_classes(&reading, &classes);
    uint64_t bits = class_named(&reading, &classes, "java/nio/Bits");
    if (!bits) // the first direct buffer loads it
        return class_named(&reading, &classes, "java/lang/Object") ? 0 : UNKNOWN;
    uint64_t counter = field_offset(&reading, bits, "RESERVED_MEMORY");
    uint64_t value = field_offset(
        &reading, class_named(&reading, &classes, "java/util/concurrent/atomic/AtomicLong"), "value");
    for (int tries = 0; counter && value && tries < READ_TRIES; tries++) {
        uint64_t object = static_object(&reading, bits, counter);
        int64_t bytes = 0;
        if ((!object || memory_read(&space->modules->memory, object + value, &bytes, sizeof bytes)) &&
            bytes >= 0 && object == static_object(&reading, bits, counter))
            return bytes;
    }
    return UNKNOWN;
}
