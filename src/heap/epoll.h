// An event loop may hand its only pointer to a connection to the kernel.
#pragma once

#include "proc/process.h"

struct epoll_word {
    uint64_t fd, value;
};

typedef VEC(struct epoll_word) epoll_word_list;

// Replaces `words` with the data of every event that the process's epoll descriptors watch for.
void epoll_words_read(epoll_word_list *words, const struct process *process);
