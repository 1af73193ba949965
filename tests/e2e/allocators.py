"""The releases of jemalloc, gperftools and mimalloc to test, and what each of their exported functions does."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import ARM, need

FETCHED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "meminspect" / "allocators"
LIBRARIES = {
    "system": "libjemalloc.so.2 libjemalloc_pic.a libtcmalloc_minimal.so.4 libtcmalloc_minimal.a "
              "libtcmalloc_minimal_debug.so.4 libmimalloc.so.2",
    "debian-11": "libjemalloc.so.2 libjemalloc_pic.a libtcmalloc_minimal.so.4 libtcmalloc_minimal.a",
    "debian-12": "libmimalloc.a",
    "debian-13": "libmimalloc.so.3 libmimalloc.a",
    "conda-forge": "libjemalloc.so.2 libtcmalloc_minimal.so.4 libtcmalloc_minimal.a libmimalloc.so.3",
}
if os.environ.get("MEMINSPECT_NEWEST_ALLOCATORS"):
    LIBRARIES["debian-sid"] = "libjemalloc_pic.a libmimalloc.so.3"
    LIBRARIES["mimalloc-2.1"] = "libmimalloc.so.2 libmimalloc.a"
    LIBRARIES["jemalloc-64k"] = "libjemalloc.so.2 libjemalloc_pic.a"


def fetched(origin):
    """The folder that scripts/allocators has filled."""
    if ARM:
        pytest.skip("scripts/allocators fetches only for x86-64")
    if not (FETCHED / origin / "complete").exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"run scripts/allocators {origin}")
    return FETCHED / origin


def installed(file):
    return Path(subprocess.check_output([need("gcc"), f"-print-file-name={file}"], text=True).strip())


class Library:
    def __init__(self, origin, file):
        self.origin, self.file = origin, file
        self.name = f"{origin}-{file}"
        self.allocator = re.match(r"lib(\w\wmalloc)", file)[1]
        self.linked = file.endswith(".a")

    def path(self):
        if self.origin == "system" or (ARM and self.name == "debian-13-libmimalloc.so.3"):  # the guest's own
            return installed(self.file)
        return fetched(self.origin) / "lib" / self.file

    def start_caller(self, lab):
        """Starts tests/targets/caller.c on this allocator. Gives it, and the allocator's exported functions."""
        if not self.linked:
            target = lab.target("caller", env={"LD_PRELOAD": str(self.path())}, stderr=subprocess.DEVNULL)
            return target, functions(self.path(), "--dynamic")
        program = lab.compile("caller.c", "-rdynamic", "-Wl,--whole-archive", self.path(), "-Wl,--no-whole-archive",
                              "-lstdc++", "-lm")
        return lab.target(program, stderr=subprocess.DEVNULL), functions(program, "--dynamic") & functions(self.path())


def releases(*allocators, linked=(False, True)):
    """The libraries of these allocators, or of all."""
    libraries = [Library(origin, file) for origin, files in LIBRARIES.items() for file in files.split()]
    return [one for one in libraries if one.linked in linked and one.allocator in (allocators or [one.allocator])]


def each_of(libraries, quick=None):
    """Runs a test with each `library`. If `quick` names some, the others run only under `make stress`."""
    assert set(quick or ()) <= {one.name for one in libraries}
    return pytest.mark.parametrize("library", [
        pytest.param(one, id=one.name, marks=[] if quick is None or one.name in quick else [pytest.mark.stress])
        for one in libraries])


def each(*allocators, linked=(False, True), quick=None):
    """The same for releases()."""
    return each_of(releases(*allocators, linked=linked), quick)


def functions(path, *options):
    listing = subprocess.run([need("nm"), "--defined-only", *options, path], capture_output=True, text=True, check=True)
    return set(re.findall(r"^\w+ [TWi] ([^@\s]+)", listing.stdout, re.M))


# The arguments of each function, by a pattern for its name after any prefix. `old` is a block that the result
# replaces, `block` one that is freed; `out` receives the result, and `ref` holds `old` and then the result.
# A function of a heap has that before them.
PREFIX = r"(?:mi_(t?heap)_|mi_|tc_|__libc_|__)?"
ARGUMENTS = {
    r"[mz]alloc(_small)?|p?valloc|malloc_skip_new_handler|_Zn[wa]m|(alloc_)?new(_nothrow)?|newarray(_nothrow)?": "size",
    r"mallocx|_Zn[wa]mRKSt9nothrow_t|u[mz]alloc(_small)?": "size 0",
    r"u?calloc|mallocn|(alloc_)?new_n": "count size 0",
    r"u?[mz]alloc_aligned|_Zn[wa]mSt11align_val_t(RKSt9nothrow_t)?|new(array)?_aligned(_nothrow)?": "size align 0",
    r"[mz]alloc_aligned_at": "size align offset",
    r"calloc_aligned": "count size align",
    r"calloc_aligned_at": "count size align offset",
    r"memalign|aligned_alloc": "align size",
    r"posix_memalign": "out align size",
    r"strdup|mbsdup": "text",
    r"strndup": "text length",
    r"realpath": "path 0",
    r"u?realloc|reallocf|rezalloc|rallocx|new_realloc": "old size 0 0",
    r"_?expand": "old smaller",
    r"xallocx": "old smaller 0 0",
    r"reallocarray|reallocn|recalloc|new_reallocn": "old count size",
    r"reallocarr": "ref count size",
    r"re(z)?alloc_aligned": "old size align",
    r"re(z)?alloc_aligned_at": "old size align offset",
    r"recalloc_aligned|aligned_recalloc": "old count size align",
    r"recalloc_aligned_at|aligned_offset_recalloc": "old count size align offset",
    r"[cuv]?free|free_small(_local)?(_nonnull)?|dallocx|_Zd[la]Pv(RKSt9nothrow_t)?|delete(array)?(_nothrow)?": "block 0",
    r"free_sized?|sdallocx|_Zd[la]Pvm|delete(array)?_sized": "block size 0",
    r"free_aligned|_Zd[la]PvSt11align_val_t(RKSt9nothrow_t)?|delete(array)?_aligned(_nothrow)?": "block align",
    r"free_size_aligned|_Zd[la]PvmSt11align_val_t|delete(array)?_sized_aligned": "block size align",
    r"free_aligned_sized": "block align size",
}

# Those that allocate or free, and are not in the table above.
EXPLAINED = {
    r"mi_heap_destroy": "it has tests of its own",
    r"mi_subproc_destroy": "nothing lists its blocks, so it marks the figures",
    r"mi_t?heap_(try_)?new.*|mi_t?heap_delete|mi_subproc_(new|delete)|mi_pprof_profiler_.*":
        "they make and end the allocator's own objects; a deleted heap's blocks stay live",
    r"mi_(heap|arena)_(un|re)load": "they pass memory between processes, and free no block",
    r"mi_wcsdup|mi_w?dupenv_s|_aligned_malloc|mi_.*_(as|get)_json": "they call another function, which counts",
    r"mmap(64)?|munmap|mremap|sbrk": "mappings are counted apart",
}

# Those that do neither.
OTHER = r"""
    _init|_fini|_Z(?!n[wa]|d[la]).*|Malloc(Extension|Hook)_.*|RunningOnValgrind|ValgrindSlowdown|TCMallocGetenvSafe
    |mallctl.*|[ns]allocx|(tc_|mi_)?(malloc_)?(usable_|good_)?size|(tc_)?(mallinfo2?|mallopt|malloc_stats.*)
    |tc_(nallocx|version|(query|set)_new_mode)
    |mi_(options?|stats|register|reserve|manage|process|thread|arenas?|debug|profiler?|is)(_.*)?|mi_version
    |mi_subproc_(add_current_thread|current|main|profile|visit_heaps|.*stats.*)
    |mi_(t?heap_|any_heap_|abandoned_)?(collect(_reduce)?|check_owned|contains.*|visit_.*|get_.*|set_.*|guarded_.*|stats_.*)
    |mi_heap_(main|of|theap|profile.*)|mi_theap_quiescent_abandon|mi_unsafe_heap_page_is_under_utilized
"""


def is_accounted_for(name):
    return any(re.fullmatch(pattern, name) for pattern in EXPLAINED) or re.fullmatch(OTHER, name, re.X)


def arguments_of(name):
    """None for a function that is not in ARGUMENTS."""
    for pattern, arguments in ARGUMENTS.items():
        match = re.fullmatch(f"{PREFIX}(?:{pattern})", name)
        if match and not is_accounted_for(name):
            return [*filter(None, [match[1]]), *arguments.split()]
    return None
