"""The lexicon and the value finder. The sentences are model-written."""

import time

import inflect
import pytest
from helpers import BIKES, ROOT, TOWN, get_published_path
from hypothesis import given
from hypothesis import strategies as st

from convlab_bpl.language.nlu.base import DialogueContext
from convlab_bpl.language.nlu.values import Lexicon, PhraseIndex, ValueFinder
from convlab_bpl.tasks import open_task

CONTEXT = DialogueContext(
    constraints={
        "hotel": {"stay": "3", "day": "friday", "people": "2"},
        "restaurant": {"time": "18:00"},
    }
)
SHOP_TABLE = """name,maker,memory,Price (Euros),grade
Alto 15,Müller,8GB,1450,A
Alto 1,किताब,16GB,640,B
The Place,東芝,32GB,2300,A
Brio,C++,16GB,500,B
Corso,C#,8GB,900,B
"""


def create_finder(directory, table, ranges=()):
    (directory / "table.csv").write_text(table, encoding="utf-8")
    columns = table.partition("\n")[0].split(",")[1:]
    (directory / "task.toml").write_text(
        f'[domains.computer]\ntable = "table.csv"\nconstraints = {columns}\nranges = {[*ranges]}'
    )
    return ValueFinder(Lexicon(open_task(str(directory / "task.toml"))))


@pytest.fixture(scope="module")
def finders(multiwoz, tmp_path_factory):
    paths = {"town": TOWN, "bikes": BIKES, "clinic": ROOT / "examples/clinic/clinic.toml"}
    shop = create_finder(tmp_path_factory.mktemp("shop"), SHOP_TABLE, ["memory", "Price (Euros)"])
    return {"multiwoz": ValueFinder(Lexicon(multiwoz)), "shop": shop} | {
        name: ValueFinder(Lexicon(open_task(str(path)))) for name, path in paths.items()
    }


def find_values(finder, text, slot_key):
    """Return the slot's values: `/` separates a mention's readings, and `?` is none."""
    return " ".join(
        "/".join(values) or "?"
        for mention in finder.find_mentions(text, CONTEXT)
        for domain, slot, values in mention.candidates
        if f"{domain}.{slot}" == slot_key
    )


# By task and slot: each message with the values that it has for the slot.
CASES = {
    "multiwoz restaurant.time": {
        **dict.fromkeys(("7.30pm", "7:30 p.m.", "1930", "19h30", "seven thirty PM"), "19:30"),
        **dict.fromkeys(("at 12 noon", "midday", "12 o'clock"), "12:00"),
        "seven oh five pm": "19:05",
        "an hour before 8pm": "19:00",
        "20 minutes after 6 pm": "18:20",
        "quarter to eight at night": "19:45",
        "quarter before 8pm": "19:45",
        "ten to eight in the evening": "19:50",
        "half past 12 am": "00:30",
        "half seven tonight": "19:30",
        "7 o'clock tonight": "19:00",
        "dinner at 7": "19:00",
        "at 7 on Friday evening": "19:00",
        "Friday evening": "",
        "Good morning, at 7 please": "07:00/19:00",
        "at 7:30": "07:30/19:30",
        "10:15, not 6 in the evening": "10:15 18:00",
        "half an hour earlier": "17:30",
        "for 4 10 pm": "04:00/16:00 22:00",
        "for seven thirty pm": "19:30",
        "at 25:70": "?",
        "change it from 7pm to 8pm": "19:00 20:00",
        "the reference is 00000046": "",
    },
    "multiwoz train.leaveAt": {
        "between 6 and 9pm": "18:00-21:00",
        "between 11 and 1pm": "11:00-13:00",
        "from 9am to 5": "09:00-17:00",
        "10 to 11pm": "22:00-23:00",
        "between 6 and 9": "06:00-09:00/18:00-21:00",
        "before 9:00": "<09:00",
        "not before 9:00": "09:00",
        "after 9.30": "09:30",
        "after 00:40": "00:40",
        "at 00:30 (after midnight)": "00:30",
        "an hour later": "?",
    },
    "multiwoz train.arriveBy": {"by 6 pm": "18:00", "after 6pm": ">18:00", "by 00:30": "24:30"},
    "multiwoz hotel.day": {
        "the day after Friday": "saturday",
        "two days before Monday": "saturday",
        "a day later": "saturday",
        "a week later": "?",
        "3 nights after Monday": "monday",
        "on Tues or wednsday": "tuesday wednesday",
        "from Friday to Sunday": "friday",
        "move it from Friday to Sunday": "friday sunday",
        "tomorrow": "?",
        "Friday, March 5th": "friday",
        "a seat in the sun": "",
    },
    "multiwoz hotel.stay": {
        **dict.fromkeys(("add 2 more nights", "2 nights longer", "extend it by 2 days"), "5"),
        **dict.fromkeys(("one night less", "a couple of nights", "Monday to Wednesday"), "2"),
        **dict.fromkeys(("overnight", "for a night", "until Saturday"), "1"),
        "another night": "4",
        "3 nights from the day after Friday": "3",
        "half a dozen nights": "6",
        "for a week": "7",
        "have a nice day": "",
    },
    "multiwoz hotel.people": {
        **dict.fromkeys(("2 adults and a child", "me and two friends", "one more person"), "3"),
        **dict.fromkeys(("my wife and I", "both of us", "2 adults and I need wifi"), "2"),
        **dict.fromkeys(("just me", "a room for one", "1 peple"), "1"),
        "me, my wife and our two kids": "4",
        "4 people, 2 adults and 2 children": "4 4",
        "0 people": "?",
        "I am looking for one in the north, like that one or those ones": "",
    },
    "multiwoz hotel.stars": {
        **dict.fromkeys(("at least 3 stars", "3+ stars", "three stars or more"), ">=3"),
        **dict.fromkeys(("a 4-star hotel", "4*", "another 4 star one"), "4"),
        "0 stars": "0",
        "it has o be good": "",
    },
    "multiwoz hotel.area": {"chep hotel in the nrth": "north", "is it worth it, at least": ""},
    "multiwoz hotel.pricerange": {"chep": "cheap", "a chap": "", "cheaper than that": ""},
    "multiwoz hotel.type": {"Guest Houses": "guesthouse"},
    "multiwoz hotel.internet": {"with Wi-Fi": "yes"},
    "multiwoz hotel.name": {
        "The Alexander B&B": "alexander bed and breakfast",
        "the acorn": "acorn guest house",
        "near the bridge": "",
    },
    "multiwoz attraction.name": {
        "St. John's College": "saint john's college",
        "trinity collage": "trinity college",
        "places to go, or the place I saw": "",
        "I am looking for the place.": "the place",
        "I am looking for the place we saw": "",
        "it is called the place": "the place",
    },
    "multiwoz attraction.type": {"swimming pools": "swimmingpool", "somewhere to park": ""},
    "multiwoz restaurant.food": {"is that thai": "thai", "thay said so": "", "greek": "greek"}
    | dict.fromkeys(("in the north. Indian food", "north, indian"), "indian"),
    "multiwoz restaurant.name": {"Pizza Hut, Fen Ditton": "pizza hut fen ditton"},
    "multiwoz train.destination": {
        "to London": "london kings cross/london liverpool street",
        "Ely train station": "ely",
    },
    "town restaurant.price": {
        **dict.fromkeys(("not more than 20 euros", "€20 at most", "up to twenty euros"), "<=20"),
        **dict.fromkeys(("20-30 euros", "between €20 and €30", "from 20 to 30"), "20-30"),
        "12,50 € or less": "<=12.5",
        "at most 12.500 €": "<=12500",
    },
    "town boat.seats": {"a boat for 4 people": ">=4", "2 seats": "2"},
    "town boat.hours": {"for an hour": "1", "120 minutes": "2", "8 euros an hour": ""},
    "town museum.opens": {"before 10": "<10:00", "under 10": ""},
    "shop computer.Price (Euros)": {
        **dict.fromkeys(("under eight hundred", "below 800 EUR", "<800", "under 0.8k"), "<800"),
        **dict.fromkeys(("under 1'200", "under 1,200", "under 1 200", "under 1200"), "<1200"),
        "under a thousand euros": "<1000",
        "over 500 and under 700": ">500 <700",
        "between five hundred and nine hundred": "500-900",
        "over 16": "",
    },
    "shop computer.memory": {"at least 16GB": ">=16", "16 gigs": "16", "under 800": ""},
    "shop computer.name": {"alto 15": "Alto 15", "alto 1 5": "Alto 1", "at The Place": "The Place"},
    "shop computer.maker": {"MULLER": "Müller", "किताब का": "किताब", "कताब": "", "東芝の": "東芝"}
    | {"c++": "C++", "c#": "C#"},
    "shop computer.grade": {"grade a": "A", "a computer": "", "B": "B"},
    "clinic doctor.specialty": {"a heart doctor": "cardiology"},
    "clinic doctor.name": {"doctor iyer": "Dr Iyer", "Iyer": "Dr Iyer"},
    "clinic doctor.fee": {"under £100": "<100"},
    "clinic appointment.time": {"Wednesday before 10": "<10:00", "at 3": "15:00"}
    | {"Friday morning": "<12:00", "afternoons": "12:00-17:00", "good evening": ""},
    "bikes bikes.days": {"for a week": "7", "under 3 days": "<3"},
}


@pytest.mark.parametrize(
    ("key", "text"), [(key, text) for key, cases in CASES.items() for text in cases]
)
def test_message_has_expected_values(finders, key, text):
    task_name, slot_key = key.split(" ", 1)
    assert find_values(finders[task_name], text, slot_key) == CASES[key][text]


def test_lexicon_describes_kinds_and_units(finders):
    slots = finders["town"].lexicon.slots
    descriptions = {
        slot: (entry.value_type, entry.unit or entry.currency)
        for (domain, slot), entry in slots.items()
        if domain == "restaurant"
    }
    assert descriptions == {
        "name": ("name", ""),
        "food": ("categorical", ""),
        "area": ("categorical", ""),
        "price": ("number", "€"),
        "phone": ("text", ""),
        "address": ("text", ""),
        "people": ("count", "person"),
        "day": ("day", ""),
    }
    assert "physician" in finders["clinic"].lexicon.domains["doctor"]


def test_span_includes_bound_and_unit(finders):
    text = "Thai, for not more than twenty euros!"
    mention = finders["town"].find_mentions(text, CONTEXT)[-1]
    assert text[mention.start : mention.stop] == "not more than twenty euros"
    assert (mention.operator, mention.unit) == ("<=", "€")


@pytest.mark.parametrize(("text", "unit"), [("under $900", "$"), ("900 quid", "£"), ("1TB", "tb")])
def test_foreign_unit_is_reported(finders, text, unit):
    [mention] = finders["shop"].find_mentions(text, CONTEXT)
    assert (mention.candidates, mention.unit) == ((), unit)


def test_published_task_keeps_its_spellings():
    finder = ValueFinder(Lexicon(open_task("movie", get_published_path("movie"))))
    assert find_values(finder, "2 tickets for Zootopia", "movie.moviename") == "zootopia"
    assert find_values(finder, "at 21:30", "movie.starttime").replace(" ", "") == "9:30pm"


@given(st.integers(1, 23), st.integers(0, 59), st.sampled_from(":."), st.booleans())
def test_twelve_hour_times_are_parsed(finders, hour, minute, separator, is_dotted):
    meridiem = "ap"[hour >= 12] + (".m." if is_dotted else "m")
    text = f"{hour % 12 or 12}{separator}{minute:02} {meridiem}"
    assert find_values(finders["multiwoz"], text, "restaurant.time") == f"{hour:02}:{minute:02}"


@given(st.integers(2, 999_999), st.booleans())
def test_amounts_are_parsed_as_words_and_digits(finders, number, is_words):
    amount = (
        inflect.engine().number_to_words(number).replace(",", "") if is_words else f"{number:,}"
    )
    assert find_values(finders["town"], f"under {amount} euros", "restaurant.price") == f"<{number}"


FRAGMENTS = "0 7 12 1930 9:30 1,2 - $ € pm to and half past an hour before more nights adults a "
FRAGMENTS += "Friday until not over between noon one hundred tomorrow north the ' ½ ٣ ² later add"


@given(st.lists(st.sampled_from(FRAGMENTS.split()) | st.text(max_size=4), max_size=12))
def test_mentions_of_any_text_are_ordered_and_disjoint(finders, words):
    text = " ".join(words)
    for finder in finders.values():
        bounds = [index for m in finder.find_mentions(text, CONTEXT) for index in m[:2]]
        assert [0, *bounds, len(text)] == sorted([0, *bounds, len(text)])


def test_search_time_does_not_grow_with_phrase_count():
    def time_search(count):
        index = PhraseIndex((f"golden lantern {number}", number) for number in range(count))
        start = time.process_time()
        for _ in range(100):
            assert index.find_phrases("is the goldn lantern 57 open?")[0].payloads == [57]
        return time.process_time() - start

    assert time_search(10_000) < 5 * time_search(100) + 0.05
