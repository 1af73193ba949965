#include "trace/thread_records.h"

#include "trace/image.h"

typedef VEC(struct thread) record_list;

static void read_records(const struct memory *memory, uint64_t span, record_list *records)
{
    uint32_t count = 0, room = 0;
    memory_read(memory, STATE_AT(span, thread_count), &count, sizeof count);
    memory_read(memory, CONFIG_AT(span, settings.span.thread_count), &room, sizeof room);
    records->count = MIN(MIN(count, room), AGENT_THREADS_MAX) + 1;
    records->items = xcalloc(records->count, sizeof *records->items);
    memory_read(memory, STATE_AT(span, threads), records->items, records->count * sizeof *records->items);
}

bool thread_records_any_busy(const struct memory *memory, uint64_t span)
{
    scoped_vec record_list records = {0};
    read_records(memory, span, &records);
    vec_each (record, &records)
        if (record->busy)
            return true;
    return false;
}

void thread_records_clear(const struct memory *memory, uint64_t span, size_t offset)
{
    scoped_vec record_list records = {0};
    read_records(memory, span, &records);
    for (size_t i = 0; i < records.count; i++)
        if (*(const uint64_t *)((const char *)&records.items[i] + offset))
            memory_write(memory, STATE_AT(span, threads) + i * sizeof(struct thread) + offset, &(uint64_t){0},
                         sizeof(uint64_t));
}
