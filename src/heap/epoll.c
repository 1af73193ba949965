#include "heap/epoll.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static void read_descriptor(epoll_word_list *words, const struct process *process, const char *fd)
{
    scoped_free char *name = xasprintf("fdinfo/%s", fd);
    scoped_free char *text = process_read_file(process, name);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        const char *data = strstr(line, " data:");
        if (data)
            vec_push(words, (struct epoll_word){.fd = strtoul(fd, NULL, 10),
                                                .value = strtoull(data + strlen(" data:"), NULL, 16)});
    }
}

void epoll_words_read(epoll_word_list *words, const struct process *process)
{
    words->count = 0;
    int fd = process_open_file(process, "fd", O_RDONLY | O_DIRECTORY);
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    for (const struct dirent *entry; directory && (entry = readdir(directory));) {
        char link[32] = "";
        if (readlinkat(fd, entry->d_name, link, sizeof link - 1) > 0 &&
            strcmp(link, "anon_inode:[eventpoll]") == 0)
            read_descriptor(words, process, entry->d_name);
    }
    if (directory)
        closedir(directory);
}
