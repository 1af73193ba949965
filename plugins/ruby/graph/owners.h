// Which node owns each of malloc's blocks. A block goes to the first that claims it.
#pragma once

#include "ruby/graph/build.h"

// Stops at the largest size that a node can have. A variable stays without one.
void owners_add_bytes(struct build *build, uint32_t node, uint64_t bytes);

// For blocks whose size and references are known without them: no search enters those.
void owners_claim_buffers(struct build *build, uint32_t node, const struct ruby_buffers *buffers);
// The same for the block around `address`, which no object owns.
void owners_hide(struct build *build, uint64_t address);
// The same for a block that `node` owns, and whose size is now added to it.
void owners_claim_known(struct build *build, uint32_t node, uint64_t address);
// For a block whose contents are searched. Its size is added to the node. False if it has an owner.
bool owners_claim_searched(struct build *build, uint32_t node, uint32_t block);

// The block that `address` points into, or NO_BLOCK.
uint32_t owners_block(const struct build *build, uint64_t address);
// The same if it points at or near the start. A pointer deep into a block seldom owns it.
uint32_t owners_block_from(const struct build *build, uint64_t address);
bool owners_is_claimed(const struct build *build, uint32_t block);
// NO_NODE if it has none.
uint32_t owners_node(const struct build *build, uint32_t block);
// The same, but only for a block whose contents are searched.
uint32_t owners_searcher(const struct build *build, uint32_t block);
