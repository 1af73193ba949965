// A cache of sites by 64-bit key. Each word has a key's high bits over a site, so it is read and written
// whole. A key has two places, so that two hot ones do not evict each other for ever.
#pragma once

#include "agent/agent.h"

// The places of `key` in an array of words.
#define SITE_CACHE_PLACES(words, key) (&(words)[(key) % (sizeof(words) / sizeof *(words)) & ~1ULL])

// 0 if the key is not cached.
INLINE uint32_t site_cache_find(const uint64_t *places, uint64_t key)
{
    uint64_t known = LOAD(places[0]) ^ key;
    if (unlikely(known >= REGION_SITES_MAX))
        known = LOAD(places[1]) ^ key;
    return likely(known < REGION_SITES_MAX) ? (uint32_t)known : 0;
}

// Gives `site`, which is cached unless it is 0 or SITE_OURS.
INLINE uint32_t site_cache_add(uint64_t *places, uint64_t key, uint32_t site)
{
    if (site && site < REGION_SITES_MAX) {
        STORE(places[1], LOAD(places[0]));
        STORE(places[0], key ^ site);
    }
    return site;
}
