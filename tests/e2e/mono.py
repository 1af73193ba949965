"""Compiling C# programs."""

from harness import compiled_once, need


def assembly_of(name, *flags):
    """The program in tests/targets/NAME.cs. Its folder holds nothing else but its symbols."""
    return compiled_once(f"{name}.cs", "".join(flags),
                         lambda folder: [need("mcs"), *flags, f"-out:{folder}/{name}.exe"]) / f"{name}.exe"
