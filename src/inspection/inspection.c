#include "inspection/inspection.h"

#include "base/clock.h"
#include "inspection/live_runtimes.h"
#include "inspection/live_target.h"

#include <assert.h>
#include <poll.h>
#include <string.h>

#define POLL_MAX_MS 200 // another thread may cancel, which wakes nobody

static int compare_extensions(const void *left, const void *right)
{
    return COMPARE((*(const struct extension *const *)left)->stage,
                   (*(const struct extension *const *)right)->stage);
}

bool inspection_init(struct inspection *inspection, const struct inspection_options *options,
                     struct error *err)
{
    *inspection =
        (struct inspection){.options = *options, .next_tick_ms = clock_now_ms() + options->interval_ms};
    scoped_vec VEC(const struct extension *) all = {0};
    registry_each (extension, extensions)
        vec_push(&all, *extension);
    vec_sort(&all, compare_extensions);
    vec_each (extension, &all) {
        if ((*extension)->start && !(*extension)->start(inspection, err))
            return false;
        vec_push(&inspection->extensions, *extension);
    }
    return true;
}

static bool leave(struct inspection *inspection, struct target *target, struct error *err)
{
    for (size_t i = inspection->extensions.count; i-- > 0;)
        if (inspection->extensions.items[i]->leave)
            inspection->extensions.items[i]->leave(target);
    vec_each (runtime, &target->runtimes)
        if ((*runtime)->leave)
            (*runtime)->leave(target);
    return target_leave(target, err);
}

bool inspection_leave(struct inspection *inspection, struct error *err)
{
    if (inspection->left)
        return true;
    inspection_tick(inspection);
    inspection->left = true;
    vec_each (target, &inspection->targets)
        (*target)->left = true;
    bool ok = true;
    for (size_t i = 0; i < inspection->targets.count; i++)
        ok &= leave(inspection, inspection->targets.items[i], ok ? err : ERROR_LOGGED);
    return ok;
}

static void destroy(struct inspection *inspection, struct target *target)
{
    for (size_t i = inspection->extensions.count; i-- > 0;)
        if (inspection->extensions.items[i]->forget)
            inspection->extensions.items[i]->forget(target);
    target_destroy(target);
}

void inspection_deinit(struct inspection *inspection)
{
    inspection_leave(inspection, ERROR_LOGGED);
    while (inspection->targets.count)
        destroy(inspection, inspection->targets.items[--inspection->targets.count]);
    for (size_t i = inspection->extensions.count; i-- > 0;)
        if (inspection->extensions.items[i]->stop)
            inspection->extensions.items[i]->stop(inspection);
    vec_deinit(&inspection->targets);
    vec_deinit(&inspection->extensions);
    vec_deinit(&inspection->watches);
}

void inspection_add(struct inspection *inspection, struct target *target)
{
    assert(!target->inspection);
    target->inspection = inspection;
    target->options = &inspection->options;
    vec_push(&inspection->targets, target);
    target_sample(target);
    const struct runtime *runtime = target_runtime(target);
    if (runtime && runtime->attach)
        runtime->attach(target);
    vec_each (extension, &inspection->extensions)
        if ((*extension)->added)
            (*extension)->added(target);
}

struct target *inspection_attach(struct inspection *inspection, pid_t pid, struct error *err)
{
    struct target *target = live_target_create(&inspection->options, pid, err);
    if (target)
        inspection_add(inspection, target);
    return target;
}

void inspection_drop(struct inspection *inspection, struct target *target)
{
    if (!inspection->left)
        leave(inspection, target, ERROR_LOGGED);
    size_t kept = 0;
    vec_each (other, &inspection->targets)
        if (*other != target)
            inspection->targets.items[kept++] = *other;
    inspection->targets.count = kept;
    destroy(inspection, target);
}

bool inspection_is_running(const struct inspection *inspection)
{
    vec_each (target, &inspection->targets)
        if (target_is_running(*target))
            return true;
    return false;
}

void inspection_watch(struct inspection *inspection, struct watch watch)
{
    vec_push(&inspection->watches, watch);
}

void inspection_unwatch(struct inspection *inspection, int fd)
{
    vec_each (watch, &inspection->watches) {
        if (watch->fd == fd) {
            *watch = inspection->watches.items[--inspection->watches.count];
            return;
        }
    }
}

void inspection_wake_at(struct inspection *inspection, uint64_t time_ms)
{
    inspection->wake_ms = MIN(inspection->wake_ms, time_ms);
}

void inspection_discover(struct inspection *inspection)
{
    vec_each (extension, &inspection->extensions)
        if ((*extension)->discover && !inspection->left)
            (*extension)->discover(inspection);
}

void inspection_tick(struct inspection *inspection)
{
    uint64_t now = clock_now_ms(), interval = inspection->options.interval_ms;
    // Count from the previous deadline if we can, so that intervals do not drift.
    if (now >= inspection->next_tick_ms)
        inspection->next_tick_ms =
            now - inspection->next_tick_ms < interval ? inspection->next_tick_ms + interval : now + interval;
    if (inspection->left)
        return;
    inspection_discover(inspection);
    vec_each (target, &inspection->targets)
        target_sample(*target);
    vec_each (extension, &inspection->extensions)
        if ((*extension)->ticked)
            (*extension)->ticked(inspection);
}

// A callback may add or remove watches, so each is looked up when its turn comes.
static void serve(struct inspection *inspection, int fd)
{
    vec_each (watch, &inspection->watches) {
        if (watch->fd == fd) {
            watch->ready(watch->context);
            return;
        }
    }
}

static void prepare_wait(struct inspection *inspection)
{
    vec_each (target, &inspection->targets) {
        const struct runtime *runtime = target_runtime(*target);
        if (runtime && runtime->waiting)
            runtime->waiting(*target);
    }
    vec_each (extension, &inspection->extensions)
        if ((*extension)->waiting)
            (*extension)->waiting(inspection);
    // Last, because an extension may just have let go of a thread that was loading an interpreter.
    vec_each (target, &inspection->targets)
        inspection_wake_at(inspection, live_runtimes_poll(*target));
}

bool inspection_poll(struct inspection *inspection, int fd, uint64_t timeout_ms)
{
    inspection->wake_ms = inspection->next_tick_ms;
    if (!inspection->left)
        prepare_wait(inspection);
    scoped_vec VEC(struct pollfd) fds = {0};
    vec_push(&fds, (struct pollfd){.fd = fd, .events = POLLIN});
    vec_each (watch, &inspection->watches)
        vec_push(&fds, (struct pollfd){.fd = watch->fd, .events = POLLIN});
    size_t first_target = fds.count;
    vec_each (target, &inspection->targets)
        if (target_can(*target, TARGET_LIVE) && !*(*target)->snapshot.ended && !inspection->left)
            vec_push(&fds, (struct pollfd){.fd = (*target)->process.pidfd, .events = POLLIN});
    uint64_t until_wake = inspection->wake_ms - MIN(inspection->wake_ms, clock_now_ms());
    poll(fds.items, fds.count, (int)MIN(POLL_MAX_MS, MIN(timeout_ms, until_wake)));

    for (size_t i = first_target; i < fds.count; i++)
        vec_each (target, &inspection->targets)
            if (fds.items[i].revents && target_can(*target, TARGET_LIVE) &&
                (*target)->process.pidfd == fds.items[i].fd)
                target_sample(*target); // at once: its parent may soon take the exit status away
    for (size_t i = 1; i < first_target; i++)
        if (fds.items[i].revents)
            serve(inspection, fds.items[i].fd);
    if (clock_now_ms() >= inspection->next_tick_ms)
        inspection_tick(inspection);
    return fds.items[0].revents != 0;
}
