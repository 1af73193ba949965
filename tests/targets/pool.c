// A pool allocator: the example for --hook.
#include "target.h"

struct pool {
    char *chunk;
    size_t used;
};

NOINLINE void *pool_get(struct pool *pool, size_t size);
NOINLINE void pool_put(struct pool *pool, void *block);
NOINLINE void pool_clear(struct pool *pool);

void *pool_get(struct pool *pool, size_t size)
{
    pool->chunk = pool->chunk ?: malloc(1 << 20);
    pool->used += size;
    return pool->chunk + pool->used - size;
}

void pool_put(struct pool *pool, void *block)
{
    CHECK((size_t)((char *)block - pool->chunk) < pool->used);
}

void pool_clear(struct pool *pool)
{
    free(pool->chunk);
    *pool = (struct pool){0};
}

int main(void)
{
    struct pool request = {0}, config = {0};
    ready();
    for (const char *command; (command = next_command()); say("done")) {
        for (int i = 0; is(command, "fill") && i < 100; i++) {
            void *block = pool_get(&request, 30); // @request
            pool_get(&config, 7);                 // @config
            if (i % 10 == 0)
                pool_put(&request, block);
        }
        if (is(command, "clear"))
            pool_clear(&request);
    }
}
