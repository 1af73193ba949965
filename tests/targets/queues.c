// Never stops taking from two long queues, and adding to them. One lies in a variable, and one in the heap.
#include "target.h"

#include <pthread.h>

#define LENGTH 50000

struct job {
    struct job *next;
    char payload[200];
};

struct queue {
    struct job *head, *tail;
};

struct queue g_jobs;
void *g_pools;

static void put(struct queue *queue)
{
    struct job *job = calloc(1, sizeof *job);
    *(queue->tail ? &queue->tail->next : &queue->head) = job;
    queue->tail = job;
}

// So that the head has the highest address, and is read last.
static void put_first(struct queue *queue)
{
    struct job *job = calloc(1, sizeof *job);
    job->next = queue->head;
    queue->head = job;
    queue->tail = queue->tail ?: job;
}

static void take(struct queue *queue)
{
    struct job *job = queue->head;
    queue->head = job->next;
    free(job);
}

static void *run(void *unused)
{
    for (;; usleep(1000)) {
        struct queue *queues[] = {&g_jobs, g_pools};
        for (int i = 0; i < 2; i++) {
            take(queues[i]);
            put(queues[i]);
        }
    }
    return unused;
}

int main(void)
{
    pthread_t thread;
    g_pools = calloc(1, sizeof(struct queue));
    for (int i = 0; i < LENGTH; i++) {
        put_first(&g_jobs);
        put_first(g_pools);
    }
    CHECK(pthread_create(&thread, NULL, run, NULL) == 0);
    ready();
    while (next_command())
        say("done");
    _exit(0);
}
