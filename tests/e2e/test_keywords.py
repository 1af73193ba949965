"""A word is a keyword only in a keyword's position."""

from interpreters import each


def test_a_mark_may_have_the_name_of_a_column(lab):
    target = lab.target("leaks")
    inspector = lab.attach(target)
    inspector.rows("mark allocs")
    target.ask("leak")
    inspector.rows("mark later")
    assert inspector.rows("diff by allocs") == inspector.rows("diff later allocs") == []
    sizes = [row["live_bytes"] for row in inspector.rows("diff allocs")]
    assert 100_000 in sizes and sizes == sorted(sizes, reverse=True)
    counts = [row["allocs"] for row in inspector.rows("diff allocs by allocs")]
    assert len(counts) == len(sizes) and counts == sorted(counts, reverse=True)


@each("python", "ruby", others=False)
def test_a_type_may_have_the_name_of_a_keyword(lab, interpreter):
    inspector = lab.attach(interpreter.start(lab))
    for name in ("Native", "Swapin"):
        assert inspector.error(f"instances {name}").startswith(f"no object is a '{name}'")


@each("python", "ruby", others=False)
def test_types_takes_the_name_of_the_language(lab, interpreter):
    inspector = lab.attach(interpreter.start(lab))
    answer = inspector.answer(f"types {interpreter.language}")
    assert answer["rows"] == inspector.rows("types") != [] and "ignored" not in str(answer["notes"])
