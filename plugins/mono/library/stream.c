// A ring of chunks, so that a heap of any size passes through a megabyte of the process's memory.
#include "mono/library/library.h"

#include <time.h>

#define STALL_NS 500000000UL // an inspector that reads nothing for so long has been killed or stopped
#define NAP_NS 100000

static uint64_t deadline_ns;
static uint32_t filled; // records in the chunk that is being written
static bool is_open;

void stream_begin(uint64_t pause_ns)
{
    deadline_ns = now_ns() + pause_ns;
    filled = 0;
    is_open = true;
}

bool stream_is_open(void)
{
    return is_open;
}

static bool await_room(void)
{
    volatile struct shared_answer *answer = &shared->head.answer;
    for (uint64_t since_ns = now_ns();; nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL)) {
        answer->overdue = now_ns() > deadline_ns;
        if (answer->unwanted || answer->overdue)
            return false;
        if ((uint8_t)(answer->chunks_written - __atomic_load_n(&answer->chunks_read, __ATOMIC_ACQUIRE)) <
            SHARED_CHUNKS)
            return true;
        if (now_ns() - since_ns > STALL_NS)
            return false;
    }
}

static void send_chunk(void)
{
    PUBLISH(shared->head.answer.chunks_written, (uint8_t)(shared->head.answer.chunks_written + 1));
    filled = 0;
}

void stream_add(struct shared_record record)
{
    if (!is_open)
        return;
    shared->chunks[shared->head.answer.chunks_written % SHARED_CHUNKS][filled++] = record;
    if (filled == SHARED_CHUNK_RECORDS) {
        send_chunk();
        is_open = await_room();
    }
}

void stream_end(void)
{
    if (!is_open)
        return;
    shared->chunks[shared->head.answer.chunks_written % SHARED_CHUNKS][filled].kind = RECORD_END;
    send_chunk();
    is_open = false;
}
