// `tree`: the live heap by callee or by caller.
#include "analysis/call_tree.h"
#include "base/text.h"
#include "commands/columns.h"
#include "report/command.h"

#define INDENT_MAX 40

static const struct column columns[] = {
    LIVE_BYTES_COLUMN(),
    COLUMN("share_percent", "SHARE", COLUMN_PERCENT, .help = "of all the live bytes"),
    COLUMN("own_bytes", "OWN", COLUMN_BYTES, .help = "of those, what the function allocated itself"),
    COLUMN("depth", "DEPTH", COLUMN_COUNT, .detail = true,
           .help = "0 for a root; a row's parent is the last before it that has one less"),
    COLUMN("function", "NAME", COLUMN_TEXT, .detail = true, .help = "the function"),
    COLUMN("outline", "FUNCTION", COLUMN_TEXT, .help = "the same, indented by its depth"),
};

static int compare_bytes(const void *left, const void *right, void *tree)
{
    const struct call_node *nodes = ((const struct call_tree *)tree)->nodes;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return COMPARE(nodes[b].total_bytes, nodes[a].total_bytes) ?: COMPARE(a, b);
}

// The largest nodes. A parent is no smaller than its children and comes before them, so they form a tree.
static bool *choose(struct call_tree *tree, size_t limit)
{
    scoped_free uint32_t *order = xcalloc(tree->count, sizeof *order);
    bool *chosen = xcalloc(tree->count, sizeof *chosen);
    for (uint32_t i = 0; i < tree->count; i++)
        order[i] = i;
    qsort_r(order, tree->count, sizeof *order, compare_bytes, tree);
    for (size_t i = 1; i < tree->count && i <= limit; i++)
        chosen[order[i]] = true;
    return chosen;
}

static bool run(const struct request *request, struct table *table, struct error *err)
{
    struct call_tree_terms terms = {.direction =
                                        request_has(request, "callers") ? TREE_CALLERS : TREE_CALLEES,
                                    .with_native = request_has(request, "native"),
                                    .filter = request->query->matching};
    scoped_free struct call_tree *tree = call_tree_create(request->target, terms);
    if (!tree)
        return error_cancelled(err);
    scoped_free bool *chosen = choose(tree, request->query->limit);
    for (size_t i = 1; i < tree->count; i++) {
        const struct call_node *node = &tree->nodes[i];
        if (chosen[i])
            TABLE_ROW(
                table, NUMBER(node->total_bytes),
                REAL(100.0 * (double)node->total_bytes / (double)tree->nodes->total_bytes),
                NUMBER(node->own_bytes), NUMBER(node->depth - 1), TEXT(table_copy_text(table, node->name)),
                TEXT(table_text(table, "%*s%s", (int)MIN(node->depth - 1, INDENT_MAX), "", node->name)));
    }
    table->total_rows = tree->count - 1;
    return true;
}

static const struct command tree = {
    .name = "tree",
    .arguments = "[callers] [native]",
    .help = "the live heap as a tree of calls; `native` keeps a script's native frames",
    .topic = TOPIC_SITES,
    .flags = NEEDS_COUNTS | SUMS | OWN_QUERY,
    .keywords = "callers callees native",
    COLUMNS(columns),
    .run = run,
};
REGISTER(commands, tree);
