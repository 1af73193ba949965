import allocators
import census


@allocators.each("jemalloc")
def test_the_walk_finds_the_blocks_that_the_target_states(lab, library):
    census.check(lab, census.start(lab, library))
