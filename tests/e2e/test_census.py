"""Every block of glibc's heap is found, and no other."""

import census


def test_the_walk_finds_the_blocks_that_the_target_states(lab):
    target = census.start(lab)
    census.check(lab, target)
    target.finish()
