// A growable array of any type. Zero-initialised, it is empty.
#pragma once

#include "base/memory.h"

#define VEC(type)               \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

// Appends a value and gives a pointer to it, which holds until the next push.
#define vec_push(vec, ...)                                                          \
    ({                                                                              \
        __typeof__(vec) vec_ = (vec);                                               \
        __typeof__(*vec_->items) item_ = (__VA_ARGS__);                             \
        if (vec_->count == vec_->capacity) {                                        \
            vec_->capacity = vec_->capacity ? 2 * vec_->capacity : 8;               \
            vec_->items = xreallocarray(vec_->items, vec_->capacity, sizeof item_); \
        }                                                                           \
        vec_->items[vec_->count] = item_;                                           \
        &vec_->items[vec_->count++];                                                \
    })

// `item` points at each element in turn.
#define vec_each(item, vec) \
    for (__typeof__((vec)->items + 0) item = (vec)->items; item && item < (vec)->items + (vec)->count; item++)

#define vec_sort(vec, compare) \
    ((vec)->count ? qsort((vec)->items, (vec)->count, sizeof *(vec)->items, compare) : (void)0)

// In a vector that is sorted by `member`: the number of elements whose `member` is at most `value`.
#define vec_count_up_to(vec, member, value)              \
    ({                                                   \
        size_t low_ = 0, high_ = (vec)->count;           \
        while (low_ < high_) {                           \
            size_t middle_ = (low_ + high_) / 2;         \
            if ((vec)->items[middle_].member <= (value)) \
                low_ = middle_ + 1;                      \
            else                                         \
                high_ = middle_;                         \
        }                                                \
        low_;                                            \
    })

#define vec_deinit(vec) (free((vec)->items), (vec)->items = NULL, (vec)->count = (vec)->capacity = 0)

// For a local: `scoped_vec VEC(int) numbers = {0};`. It frees `items`, the first member.
#define scoped_vec SCOPED(cleanup_free)
