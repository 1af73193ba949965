"""What holds for `holders` on any heap."""

KEYS = {"id", "holder", "type", "retained_bytes", "retained_count", "share_percent", "contents", "path"}


def by_holder(rows):
    assert len({row["id"] for row in rows}) == len(rows) and all(KEYS <= set(row) for row in rows)
    return {row["holder"]: row for row in rows}


def check_adds_up(inspector, rows, words=""):
    """The rows are the whole heap, and those of the largest are all of that."""
    assert abs(sum(row["share_percent"] for row in rows) - 100) < 0.01 * len(rows) + 0.01
    inside = inspector.rows(f"holders {rows[0]['id']} all {words}")
    for key in ("retained_bytes", "retained_count", "guessed_bytes"):
        assert sum(row[key] or 0 for row in inside) == (rows[0][key] or 0)
    return inside


def check_planted(rows, name, freed_bytes):
    """It is in the first three rows, and within a tenth of what the process got back when it let go."""
    assert name in [row["holder"] for row in rows[:3]], rows[:5]
    retained = by_holder(rows)[name]["retained_bytes"]
    assert abs(retained - freed_bytes) <= freed_bytes / 10, (retained, freed_bytes)
