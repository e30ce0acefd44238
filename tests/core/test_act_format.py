"""The text notation of dialogue acts."""

from convlab_bpl.core.act_format import parse_acts


def test_comma_separates_pairs_and_bounds_but_not_a_value():
    acts = parse_acts("inform(name=pizza hut, fen ditton, day=monday, time<10:00)", "restaurant")
    assert [act[2:] for act in acts] == [
        ["name", "pizza hut, fen ditton"],
        ["day", "monday"],
        ["time<10:00", "none"],
    ]
