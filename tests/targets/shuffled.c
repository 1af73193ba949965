// Stacks that end at one address and depth, but keep their return addresses in different slots: five
// functions with frames of different sizes call each other in every order. A block's size has the order as
// its digits. Each command is a seed, for ROUNDS blocks by each order, in a random sequence.
#include "target.h"

#define STEPS 5
#define ORDERS 120
#define ROUNDS 50

static void (*steps[STEPS + 1])(long rest, long order);

NOINLINE static void allocate(long rest, long order)
{
    free(keep(malloc((size_t)(rest + order))));
}

#define STEP(n)                                         \
    NOINLINE static void step##n(long rest, long order) \
    {                                                   \
        char room[32 * n];                              \
        keep(room);                                     \
        steps[rest % 10](rest / 10, order);             \
    }

STEP(1);
STEP(2);
STEP(3);
STEP(4);
STEP(5);

static void (*steps[])(long, long) = {allocate, step1, step2, step3, step4, step5};

static long order_of(long index)
{
    long digits[STEPS] = {1, 2, 3, 4, 5}, order = 0;
    for (long left = STEPS; left; index /= left--) {
        order = order * 10 + digits[index % left];
        digits[index % left] = digits[left - 1];
    }
    return order;
}

int main(void)
{
    static long orders[ORDERS * ROUNDS];
    for (long i = 0; i < ORDERS * ROUNDS; i++)
        orders[i] = order_of(i % ORDERS);
    ready();
    for (const char *command; (command = next_command()); say("done")) {
        srand48(atol(command));
        for (long left = ORDERS * ROUNDS; left; left--) {
            long at = lrand48() % left, order = orders[at];
            orders[at] = orders[left - 1];
            orders[left - 1] = order;
            steps[order % 10](order / 10, order);
        }
    }
}
