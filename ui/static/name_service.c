// A static program must load no library of the machine that it runs on, which was built for another libc.

#include <nss.h>
#include <stddef.h>

// These two sources are part of libc. Any other that nsswitch.conf names would be a library.
__attribute__((constructor)) static void use_built_in_sources(void)
{
    __nss_configure_lookup("passwd", "files");
    __nss_configure_lookup("group", "files");
    __nss_configure_lookup("services", "files");
    __nss_configure_lookup("hosts", "files dns");
}

void *__wrap_dlopen(const char *path, int flags);

// libdw and SQLite would load optional parts.
void *__wrap_dlopen(const char *path, int flags)
{
    (void)path, (void)flags;
    return NULL;
}
