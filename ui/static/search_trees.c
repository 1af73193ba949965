// The archives of elfutils 0.192, as in Debian 13, call these and do not contain them. That build has no
// locks, so a tree is only its root.
#include <search.h>
#include <stddef.h>

typedef int comparison(const void *, const void *);

__attribute__((weak)) void eu_search_tree_init(void **root);
__attribute__((weak)) void eu_search_tree_fini(void **root, void (*free_node)(void *));
__attribute__((weak)) void *eu_tsearch(const void *key, void **root, comparison *compare);
__attribute__((weak)) void *eu_tfind(const void *key, void **root, comparison *compare);
__attribute__((weak)) void *eu_tdelete(const void *key, void **root, comparison *compare);

void eu_search_tree_init(void **root)
{
    *root = NULL;
}

void eu_search_tree_fini(void **root, void (*free_node)(void *))
{
    tdestroy(*root, free_node);
    *root = NULL;
}

void *eu_tsearch(const void *key, void **root, comparison *compare)
{
    return tsearch(key, root, compare);
}

void *eu_tfind(const void *key, void **root, comparison *compare)
{
    return tfind(key, root, compare);
}

void *eu_tdelete(const void *key, void **root, comparison *compare)
{
    return tdelete(key, root, compare);
}
