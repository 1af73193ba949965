#include "trace/thread_records.h"

#include "trace/image.h"

typedef VEC(struct thread) record_list;

static void read_records(const struct memory *memory, uint64_t image_base, record_list *records)
{
    uint32_t count = 0, room = 0;
    memory_read(memory, STATE_AT(image_base, thread_count), &count, sizeof count);
    memory_read(memory, CONFIG_AT(image_base, settings.image.thread_count), &room, sizeof room);
    records->count = MIN(MIN(count, room), AGENT_THREADS_MAX) + 1;
    records->items = xcalloc(records->count, sizeof *records->items);
    memory_read(memory, STATE_AT(image_base, threads), records->items,
                records->count * sizeof *records->items);
}

bool thread_records_any_busy(const struct memory *memory, uint64_t image_base)
{
    scoped_vec record_list records = {0};
    read_records(memory, image_base, &records);
    vec_each (record, &records)
        if (record->busy)
            return true;
    return false;
}

bool thread_records_any_reading(const struct memory *memory, uint64_t image_base)
{
    scoped_vec record_list records = {0};
    read_records(memory, image_base, &records);
    vec_each (record, &records)
        if (record->reading)
            return true;
    return false;
}

size_t thread_records_unmark(const struct memory *memory, uint64_t image_base, mark_test *is_abandoned,
                             const void *context)
{
    scoped_vec record_list records = {0};
    size_t count = 0;
    read_records(memory, image_base, &records);
    for (size_t i = 0; i < records.count; i++)
        if (records.items[i].busy && is_abandoned(context, &records.items[i]))
            count += memory_write(memory,
                                  STATE_AT(image_base, threads) + i * sizeof(struct thread) +
                                      offsetof(struct thread, busy),
                                  &(uint64_t){0}, sizeof(uint64_t));
    return count;
}

void thread_records_clear(const struct memory *memory, uint64_t image_base, size_t offset)
{
    scoped_vec record_list records = {0};
    read_records(memory, image_base, &records);
    for (size_t i = 0; i < records.count; i++)
        if (*(const uint64_t *)((const char *)&records.items[i] + offset))
            memory_write(memory, STATE_AT(image_base, threads) + i * sizeof(struct thread) + offset,
                         &(uint64_t){0}, sizeof(uint64_t));
}
