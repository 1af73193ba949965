"""Ruby's names for JRuby's objects."""

import pytest
from harness import SOURCES, need
from holders import by_holder
from java import by_field, by_type, jcmd_histogram, jdwp_flag, live_histogram, traceable, unharmed

COUNTS = {"Shop::Order": 300, "Shop::Point": 40, "Shop::Basket": 7}
HELD = {"Shop::PAGES": 400 * 8000, "Shop::Catalog.@@prices": 1890 * 1000, "Shop::Catalog.@images": 300 * 5000,
        "Shop::CATALOG.@index": 200 * 6000, "$log": 100 * 10000}


def orders(lab, *flags):
    target = lab.spawn(*traceable(lab), need("jruby"), "--dev", "--disable-gems", *flags, SOURCES / "orders.rb")
    assert target.read_line() == "ready"
    return target


def check_orders(inspector):
    found = inspector.rows("instances Shop::Order all")
    assert len(found) == 300 and {row["type"] for row in found} == {"Shop::Order"}
    variables = by_field(inspector.rows(f"object {found[0]['id']}"))
    assert {name: (row["type"], row["value"]) for name, row in variables.items()} == {
        "@number": ("Integer", variables["@number"]["value"]),
        "@note": ("String", f'"order {variables["@number"]["value"]}"'),
        "@state": ("Symbol", ":open"), "@items": ("Array", "length 3"), "@late": ("Integer", "7")}
    items = variables["@items"]["id"]
    assert [row["value"] for row in inspector.rows(f"object {items}")] == ["1.5", "nil", "true"]
    # A variable that has no field of its own is in a table.
    assert [(row["type"], row["field"]) for row in inspector.rows(f"referrers {items}")] in (
        [("Shop::Order", "@items")], [("java.lang.Object[]", "[3]")])
    return found


@pytest.mark.parametrize("reify", ["false", pytest.param("true", marks=pytest.mark.stress)])
def test_ruby_names(lab, reify):
    target = orders(lab, f"-Xreify.classes={reify}")
    inspector = lab.attach(target)
    ruby = by_type(inspector.rows("types ruby"))
    assert {name: ruby[name]["live_count"] for name in COUNTS} == COUNTS
    assert "String" in ruby and not any("." in name for name in ruby)
    found = check_orders(inspector)
    assert sum(row["size_bytes"] for row in found) == ruby["Shop::Order"]["live_bytes"]
    assert len(inspector.rows("instances Basket")) == COUNTS["Shop::Basket"]
    assert "nearest is Shop::Order" in inspector.error("instances Shop::Ordr")
    everything = by_type(inspector.rows("types gc"))
    assert everything["Shop::Order"]["live_count"] == 300 and "java.lang.String" in everything
    # The interpreter's own stack may still hold the first or the last.
    path = inspector.answer(f"roots {found[150]['id']}")
    assert not path["incomplete"] and "Array" in [row["type"] for row in path["rows"]]
    assert path["rows"][0]["field"] == "$orders"
    holders = by_holder(inspector.rows("holders 40"))
    for name, text_bytes in HELD.items():
        assert text_bytes <= holders[name]["retained_bytes"] <= 1.1 * text_bytes, name
    inspector.finish(1)
    unharmed(target)


@pytest.mark.stress
def test_types_gc_equals_jcmd(lab):
    target = orders(lab)
    inspector = lab.attach(target)

    def compare():
        theirs, ours = jcmd_histogram(target.pid), live_histogram(inspector, "types gc")
        # Ruby objects move to their Ruby classes, and take their counts and bytes along.
        renamed = {name for name in theirs if name.startswith("org.jruby.")}
        return (all(ours.get(name) == theirs[name] for name in theirs.keys() - renamed) and
                [sum(column) for column in zip(*ours.values())] == [sum(column) for column in zip(*theirs.values())])
    assert any(compare() for _ in range(6))
    inspector.finish()
    unharmed(target)


@pytest.mark.stress
def test_variables_over_jdwp(lab):
    target = orders(lab, "-J" + jdwp_flag())
    inspector = lab.attach(target, "--jdwp")
    check_orders(inspector)
    inspector.finish()
    unharmed(target)
