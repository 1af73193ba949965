"""`types` names C++ objects that do not start their blocks."""

import pytest
from allocators import fetched


def with_libcxx(lab):
    llvm = fetched("libc++") / "usr/lib/llvm-14"
    return lab.compile("wrapped.cc", "-s", "-nostdinc++", "-isystem", llvm / "include/c++/v1", llvm / "lib/libc++.a")


@pytest.mark.parametrize("library, allocator", [("libstdc++", ""), ("libc++", ""), ("libstdc++", "libjemalloc.so.2"), *(
    pytest.param("libstdc++", file, marks=pytest.mark.stress) for file in ("libtcmalloc_minimal.so.4", "libmimalloc.so.2"))])
def test_objects_behind_a_header_or_in_a_control_block_have_their_own_class(lab, library, allocator):
    program = with_libcxx(lab) if library == "libc++" else "wrapped"
    inspector = lab.attach(lab.target(program, env={"LD_PRELOAD": allocator}), "--no-inject")
    counts = {row["type"].replace("__1::", ""): row["live_count"] for row in inspector.rows("types all")}
    classes = {name: count for name, count in counts.items() if ":" not in name.replace("::", "")}
    for own in ("MallocExtension", "TCMallocImplementation") if "tcmalloc" in allocator else ():
        assert classes.pop(own) == 1
    (expired,) = [name for name in classes if "<Expired" in name]
    assert classes == dict.fromkeys(["Table", "Shape", "Plain", "std::pair<int, Plain>", expired], 200)
    fields = inspector.rows(f"object {inspector.rows('instances Table')[0]['id']}")
    assert [row["field"] for row in fields if row["type"] == "vtable of Table"] == ["+0x18"]
