// The JVM plugin's parsers, on good input and on noise.
#include "jvm/graph/variables.h"
#include "jvm/hotspot/listener.h"
#include "jvm/hotspot/perfdata.h"
#include "jvm/objects/histogram.h"
#include "jvm/objects/values.h"
#include "jvm/sampler.h"
#include "jvm/wire/names.h"

#include <setjmp.h>
#include <string.h>

#include <cmocka.h>

#define ROUNDS 3000

static void check_text(char *made, const char *expected)
{
    assert_string_equal(made, expected);
    free(made);
}

// An exact copy, so that the sanitizer sees any read past its end, cut short and with a few bytes changed.
static uint8_t *damage(const void *bytes, size_t *size, unsigned *seed)
{
    *size = rand_r(seed) % 2 ? *size : 1 + (size_t)rand_r(seed) % *size;
    uint8_t *copy = memcpy(xmalloc(*size), bytes, *size);
    for (int changes = rand_r(seed) % 4; changes > 0; changes--)
        copy[(size_t)rand_r(seed) % *size] = (uint8_t)rand_r(seed);
    return copy;
}

static void names_and_values(void **state)
{
    (void)state;
    check_text(name_from_signature("[[Ljava/lang/String;"), "java.lang.String[][]");
    check_text(name_from_signature("La/B$$Lambda.0x01;"), "a.B$$Lambda/0x01");
    check_text(name_from_signature("LB;"), "B");
    check_text(name_from_signature(""), "");
    check_text(name_from_binary("[J"), "long[]");
    check_text(name_from_binary("J"), "J");
    check_text(name_from_signature("[La/\xed\xa0\xb5\xed\xb4\x84z;"), "a.\U0001d504z[]");
    check_text(name_from_binary("\xed\xb4\x84\xed\xa0\xb5\xed"), "\xed\xb4\x84\xed\xa0\xb5\xed");
    check_text(name_of_reified("rubyobj.A.B"), "A::B");
    assert_null(name_of_reified("org.jruby.RubyObject"));
    check_text(primitive_text((struct java_value){'S', 0x8000}), "-32768");
    check_text(primitive_text((struct java_value){'F', 0x3dcccccd}), "0.1");
    check_text(primitive_text((struct java_value){'C', 0xd800}), "'\\ud800'");
}

static void endpoints(void **state)
{
    (void)state;
    struct endpoint endpoint;
    struct error err;
    assert_true(endpoint_parse("[::1]:5005", &endpoint, &err));
    assert_string_equal(endpoint.host, "::1");
    assert_true(endpoint_parse("*:80", &endpoint, &err));
    assert_string_equal(endpoint.host, "localhost");
    assert_string_equal(endpoint.port, "80");
    assert_false(endpoint_parse("host:-1", &endpoint, &err));
}

static bool parse_histogram(const void *bytes, size_t size, struct type_list *list)
{
    scoped_histogram struct histogram histogram = {.list = list};
    scoped_free char *text = strndup(bytes, size);
    return histogram_parse(&histogram, text, ERROR_LOGGED);
}

static void histograms(void **state)
{
    (void)state;
    const char text[] =
        " num  #instances  #bytes  class name (module)\n---\n"
        "   1:  3  72  [B (java.base@17)\n   2:  2  32  a b\n   3:  1  24  a b\nTotal 6 128\n";
    SCOPED(type_list_deinit) struct type_list list = {0}, cut = {0};
    assert_true(parse_histogram(text, sizeof text, &list));
    assert_int_equal(list.rows.count, 2);
    assert_string_equal(list.rows.items[0].name, "byte[]");
    assert_int_equal(list.rows.items[1].live_bytes, 56);
    assert_false(parse_histogram(text, sizeof text - 14, &cut));
    for (unsigned seed = 1, round = 0; round < ROUNDS; round++) {
        size_t size = sizeof text;
        scoped_free uint8_t *noise = damage(text, &size, &seed);
        SCOPED(type_list_deinit) struct type_list some = {0};
        parse_histogram(noise, size, &some);
        assert_in_range(some.rows.count, 0, 3);
    }
}

static void counters(void **state)
{
    (void)state;
    uint32_t words[] = {0xc0c0feca, 0x01000201, 64, 0, 0, 0, 32, 1, 32, 20, 0, 'J', 24, 'a' | 'b' << 8, 7, 0};
    struct perfdata data = {.address = 0x1000, .bytes = (uint8_t *)words, .size = sizeof words};
    assert_int_equal(perfdata_counter(&data, "ab"), 0x1000 + 56);
    assert_int_equal(perfdata_counter(&data, "a"), 0);
    for (unsigned seed = 2, round = 0; round < ROUNDS; round++) {
        scoped_perfdata struct perfdata noise = {.size = sizeof words};
        noise.bytes = damage(words, &noise.size, &seed);
        uint64_t at = perfdata_counter(&noise, "ab");
        assert_true(!at || at + 8 <= noise.size);
        free(perfdata_text(&noise, "ab"));
    }
}

static void sampled_sites(void **state)
{
    (void)state;
    scoped_packet struct packet reply = {0};
    const uint64_t numbers[][2] = {{0, 8},      {1, 4},  {10 << 8, 8}, {240, 8}, {25 << 8, 8},
                                   {4 << 8, 8}, {96, 8}, {2 << 8, 8},  {48, 8}};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        packet_put(&reply, numbers[i][0], (unsigned)numbers[i][1]);
    packet_put_text(&reply, "[B");
    packet_put(&reply, 1, 4);
    packet_put_text(&reply, "La/B;");
    packet_put_text(&reply, "run");
    packet_put_text(&reply, "B.java");
    packet_put(&reply, 12, 4);
    for (unsigned seed = 3, round = 0; round < ROUNDS; round++) {
        scoped_packet struct packet noise = {.size = reply.size};
        noise.bytes = damage(reply.bytes, &noise.size, &seed);
        SCOPED(sampler_deinit) struct sampler sampler = {.depth = round % 2};
        SCOPED(backtrace_list_deinit) struct backtrace_list list = {0};
        sampler_parse(&sampler, round ? &noise : &reply);
        sampler_backtraces(&sampler, &list);
        assert_true(noise.position <= noise.size);
        if (round)
            continue;
        assert_int_equal(list.rows.items[0].total_count, 10);
        // A quarter of the older objects live on, and so a quarter of the recent ones count.
        assert_int_equal(list.rows.items[0].live_bytes, 48 + 12);
        assert_true(list.rows.items[0].avg_age_gcs == 2.5);
        assert_string_equal(list.rows.items[0].frames.items[0].function, "a.B.run");
    }
}

#define PUT_VARINTS(log, ...) \
    put_varints(log, (uint64_t[]){__VA_ARGS__}, COUNT_OF(((uint64_t[]){__VA_ARGS__})))
#define HEAD(kind, argument) ((argument) << RECORD_KIND_BITS | (kind))

static void put_varints(struct packet *log, const uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        packet_put_varint(log, numbers[i]);
}

// One class, whose static field holds an object (node 2), whose field holds a thread (node 3).
static void put_graph_log(struct packet *log)
{
    PUT_VARINTS(log, 1, HEAD(RECORD_OBJECT, 1), 24, HEAD(RECORD_CLASS, 1), 7, 96);
    packet_put_text(log, "La/Shop;");
    PUT_VARINTS(log, 0, 0, 0, 2);
    packet_put_text(log, "ONE");
    packet_put_text(log, "La/Shop;");
    PUT_VARINTS(log, 1, 2);
    packet_put_text(log, "next");
    packet_put_text(log, NULL);
    PUT_VARINTS(log, 0, HEAD(RECORD_VISIT, 2), HEAD(RECORD_OBJECT, 1), 24, HEAD(RECORD_FIELD, 1), 0);
    PUT_VARINTS(log, HEAD(RECORD_BULK, 1), 5, 120, HEAD(RECORD_ROOT, EDGE_STACK), 2, 3, 0);
    PUT_VARINTS(log, HEAD(RECORD_THREAD, 3), 8);
    packet_put_text(log, "main");
}

static void graph_logs(void **state)
{
    (void)state;
    scoped_packet struct packet log = {0};
    put_graph_log(&log);
    for (unsigned seed = 4, round = 0; round < ROUNDS; round++) {
        scoped_packet struct packet noise = {.size = log.size};
        noise.bytes = damage(log.bytes, &noise.size, &seed);
        scoped_graph struct graph graph = {0};
        SCOPED(java_heap_deinit) struct java_heap heap = {.graph = &graph};
        SCOPED(map_deinit) struct map details = {0};
        graph_init(&graph, &(struct graph_source){0}, NULL, NULL);
        if (java_heap_parse(&heap, round ? &noise : &log, OUTCOME_CUT)) {
            java_variables_add(&heap, &details);
            vec_each (reference, &heap.references)
                assert_true(reference->to < heap.nodes.count);
        }
        if (round)
            continue;
        // The walk did not get to the class, so its static field is as it was just before.
        assert_int_equal(graph.roots[RANK_VARIABLE].count, 1);
        assert_string_equal(graph_variable(&graph, graph.roots[RANK_VARIABLE].items[0])->name, "a.Shop.ONE");
        assert_int_equal(heap_follow(&heap, 1, "next"), 2);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_and_values), cmocka_unit_test(endpoints),     cmocka_unit_test(histograms),
        cmocka_unit_test(counters),         cmocka_unit_test(sampled_sites), cmocka_unit_test(graph_logs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
