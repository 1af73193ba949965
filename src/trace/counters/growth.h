// The rate at which sites have grown over the last 5 to 10 seconds.
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#define GROWTH_WINDOW_MS 5000
#define GROWTH_LEAST_MS 200

struct growth_window {
    uint64_t earlier_ms[2]; // two moments to measure from, the older first; 0 if there is none
};

// Whether the window moves on at `now_ms`.
static inline bool growth_is_due(const struct growth_window *window, uint64_t now_ms)
{
    return now_ms - window->earlier_ms[1] >= GROWTH_WINDOW_MS;
}

// In bytes a second, or NAN. It keeps in `earlier` the site's bytes at the window's moments.
static inline double growth_measure(const struct growth_window *window, uint64_t now_ms, int64_t earlier[2],
                                    int64_t live_bytes)
{
    uint64_t since = window->earlier_ms[0];
    double rate = !since || now_ms - since < GROWTH_LEAST_MS
                      ? NAN
                      : ((double)live_bytes - (double)earlier[0]) * 1000 / (double)(now_ms - since);
    if (growth_is_due(window, now_ms)) {
        earlier[0] = since ? earlier[1] : live_bytes;
        earlier[1] = live_bytes;
    }
    return rate;
}

// After every site has been measured at `now_ms`.
static inline void growth_advance(struct growth_window *window, uint64_t now_ms)
{
    if (!growth_is_due(window, now_ms))
        return;
    window->earlier_ms[0] = window->earlier_ms[0] ? window->earlier_ms[1] : now_ms;
    window->earlier_ms[1] = now_ms;
}
