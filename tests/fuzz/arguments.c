// The value of an option: a size, a time, a moment, a --hook, an address or a token.
#include "fuzz.h"

#include "base/text.h"
#include "base/units.h"
#include "http/access.h"
#include "http/address.h"
#include "jvm/hotspot/listener.h"
#include "store/when.h"
#include "trace/pool_hook.h"

static bool is_moment(const char *text, struct error *err)
{
    struct moment items[] = {{.time_ms = 1767582000000}, {.time_ms = 1767754800000, .elapsed_ms = 172800000}};
    size_t position = 0;
    bool parsed = when_parse(text, &(moment_list){.items = items, .count = COUNT_OF(items)}, &position, err);
    REQUIRE(position < COUNT_OF(items));
    return parsed;
}

static void check_shown(const char *text)
{
    scoped_free char *printable = text_printable(text), *again = text_printable(printable);
    REQUIRE(strcmp(printable, again) == 0 && !strpbrk(printable, "\033\r\n"));
    printable[text_fit(printable, 10)] = '\0';
    REQUIRE(text_width(printable) <= 10);
}

HARNESS(arguments)
{
    struct error err;
    struct address address = {0};
    scoped_free char *text = input_text(&input);
    scoped_free char *token = token_parse(text, strlen(text), &err);
    check_shown(text);
    address_parse(text, &address, &err);
    free(address.name);
    int meanings = parse_size(text, &(uint64_t){0}, &err) + parse_duration(text, &(uint64_t){0}, &err) +
                   is_moment(text, &err) + pool_hook_parse(text, &(struct pool_hook){0}, &err) +
                   endpoint_parse(text, &(struct endpoint){0}, &err);
    return meanings > 0;
}
