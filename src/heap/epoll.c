#include "heap/epoll.h"

#include <string.h>

static void read_descriptor(epoll_word_list *words, const struct process *process, int fd)
{
    scoped_free char *name = xasprintf("fdinfo/%d", fd);
    scoped_free char *text = process_read_file(process, name);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        const char *data = strstr(line, " data:");
        if (data)
            vec_push(words, (struct epoll_word){.fd = (uint64_t)fd,
                                                .value = strtoull(data + strlen(" data:"), NULL, 16)});
    }
}

void epoll_words_read(epoll_word_list *words, const struct process *process)
{
    words->count = 0;
    scoped_vec fd_list descriptors = {0};
    process_find_descriptors(process, "anon_inode:[eventpoll]", &descriptors);
    vec_each (fd, &descriptors)
        read_descriptor(words, process, *fd);
}
