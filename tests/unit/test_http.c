// The HTTP front end's parsers, MWRAP, and the protocol buffer writer.
#include "compat/mwrap.h"
#include "export/protobuf.h"
#include "http/access.h"
#include "http/address.h"

#include <setjmp.h>
#include <string.h>

#include <cmocka.h>

static void expect_address(const char *text, enum address_kind kind, const char *name, unsigned port)
{
    struct address address;
    assert_true(address_parse(text, &address, ERROR_LOGGED));
    assert_int_equal(address.kind, kind);
    assert_string_equal(address.name, name);
    assert_int_equal(address.port, port);
    free(address.name);
}

static void addresses(void **state)
{
    (void)state;
    expect_address("8080", ADDRESS_TCP, "127.0.0.1", 8080);
    expect_address(":0", ADDRESS_TCP, "127.0.0.1", 0);
    expect_address("0.0.0.0:65535", ADDRESS_TCP, "0.0.0.0", 65535);
    expect_address("[::1]:80", ADDRESS_TCP, "::1", 80);
    expect_address("sockets", ADDRESS_DIRECTORY, "sockets", 0);
    expect_address("./8080", ADDRESS_DIRECTORY, "./8080", 0);
    expect_address("/run/a:1", ADDRESS_DIRECTORY, "/run/a:1", 0);
    expect_address("/run/all.sock", ADDRESS_SOCKET, "/run/all.sock", 0);
    static const char *const wrong[] = {"", ":", "65536", "a:-1", "::1:80", "[]:80", "[::1:80", "http://a:1"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_false(address_parse(wrong[i], &(struct address){0}, ERROR_LOGGED));
}

// Whatever is typed, a listener is on loopback unless the text names a host.
static void random_addresses_name_their_host_or_are_loopback(void **state)
{
    (void)state;
    unsigned seed = 11, accepted = 0;
    for (int round = 0; round < 20000; round++) {
        char text[9] = "";
        for (int i = rand_r(&seed) % 8; i >= 0; i--)
            text[i] = "01:[]./a"[rand_r(&seed) % 8];
        struct address address;
        if (!address_parse(text, &address, ERROR_LOGGED))
            continue;
        accepted += address.kind == ADDRESS_TCP;
        assert_true(*address.name && (strstr(text, address.name) || !strcmp(address.name, "127.0.0.1")));
        free(address.name);
    }
    assert_true(accepted > 500);
}

#define TOKEN "0123456789abcdef"
#define PARSE(text) token_parse(text, sizeof(text) - 1, ERROR_LOGGED)

static void tokens(void **state)
{
    (void)state;
    char *same[] = {PARSE(TOKEN), PARSE(TOKEN "\r\n"), PARSE("\xef\xbb\xbf\n " TOKEN "\n\n")};
    for (size_t i = 0; i < COUNT_OF(same); i++) {
        assert_string_equal(same[i], TOKEN);
        free(same[i]);
    }
    assert_null(PARSE(""));
    assert_null(PARSE("short"));
    assert_null(PARSE(TOKEN " more"));
    assert_null(PARSE(TOKEN "\0more"));
    assert_true(token_matches(TOKEN, TOKEN));
    assert_false(token_matches(TOKEN, NULL) || token_matches(TOKEN, "") || token_matches(TOKEN, TOKEN "0") ||
                 token_matches(TOKEN, "1123456789abcdef"));
}

static void origins(void **state)
{
    (void)state;
    assert_false(is_cross_origin(NULL, NULL, NULL));
    assert_false(is_cross_origin("http://a:1", "same-origin", "a:1"));
    assert_false(is_cross_origin("https://a", NULL, "A"));
    assert_true(is_cross_origin("http://a:12", NULL, "a:1"));
    assert_true(is_cross_origin("http://a:1", NULL, NULL));
    assert_true(is_cross_origin("null", NULL, "null"));
    assert_true(is_cross_origin(NULL, "cross-site", "a"));
}

static int depth_after(const char *mwrap, bool typed)
{
    struct options options = {.inspection.trace = {.depth = 16, .depth_given = typed}};
    return mwrap_apply(mwrap, &options, ERROR_LOGGED) ? (int)options.inspection.trace.depth : -1;
}

static void mwrap_sets_the_depth_unless_it_was_typed(void **state)
{
    (void)state;
    assert_int_equal(depth_after("", false), 0);
    assert_int_equal(depth_after("memalign:1,,bt:2, bt:7,", false), 7);
    assert_int_equal(depth_after("bt:7", true), 16);
    static const char *const wrong[] = {"bt", "bt:", "bt:129", "dump_min:lots", "dump_fd:999", "dump_path:/"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_int_equal(depth_after(wrong[i], false), -1);
}

static void protocol_buffers(void **state)
{
    (void)state;
    scoped_vec protobuf outer = {0}, inner = {0};
    protobuf_number(&inner, 1, 150);
    protobuf_number(&inner, 2, 0);
    protobuf_nest(&outer, 3, &inner);
    protobuf_number(&outer, 16, UINT64_MAX);
    static const char expected[] = "\x1a\x03\x08\x96\x01\x80\x01\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01";
    assert_int_equal(outer.count, sizeof expected - 1);
    assert_memory_equal(outer.items, expected, outer.count);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses),
        cmocka_unit_test(random_addresses_name_their_host_or_are_loopback),
        cmocka_unit_test(tokens),
        cmocka_unit_test(origins),
        cmocka_unit_test(mwrap_sets_the_depth_unless_it_was_typed),
        cmocka_unit_test(protocol_buffers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
