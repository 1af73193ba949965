// Holds threads in the destructor of their thread-local data, and then has them allocate there.
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

int linger(void);
int release(void);

static pthread_key_t key;
static sem_t allocated;
static atomic_int marked, released;

static void destroy(void *value)
{
    (void)value;
    while (!released)
        usleep(1000);
    free(malloc(100));
    sem_post(&allocated);
}

__attribute__((constructor)) static void start(void)
{
    pthread_key_create(&key, destroy);
    sem_init(&allocated, 0, 0);
}

int linger(void)
{
    marked += !pthread_getspecific(key);
    return pthread_setspecific(key, &key);
}

// Returns once each of them has allocated, with their number.
int release(void)
{
    released = 1;
    for (int done = 0; done < marked;)
        done += sem_wait(&allocated) == 0;
    return marked;
}
