#pragma once

#include <stdint.h>

#define NS_PER_MS 1000000UL
#define NS_PER_S 1000000000UL

// Monotonic: for durations and deadlines.
uint64_t clock_now_ns(void);
uint64_t clock_now_ms(void);
// Since 1970: for time stamps.
int64_t clock_wall_ms(void);
// May return early for a signal.
void clock_sleep_us(uint64_t us);
