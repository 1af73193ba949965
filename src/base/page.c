#include "base/page.h"

#include <stdint.h>
#include <unistd.h>

size_t page_bytes(void)
{
    return (size_t)getpagesize();
}

size_t huge_page_bytes(void)
{
    return page_bytes() / sizeof(uint64_t) * page_bytes();
}
