#include "base/page.h"

#include <unistd.h>

size_t page_bytes(void)
{
    return (size_t)getpagesize();
}
