"""MultiWOZ's domains and slots."""

from typing import Any

from convlab_bpl.simulation.multi_domain.schema import Domain, Schema

WEEK = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_COUNTS = tuple(map(str, range(1, 100)))

# fmt: off
SLOTS = (
    "name", "area", "pricerange", "type", "food", "stars", "internet", "parking", "department",
    "departure", "destination", "leaveAt", "arriveBy", "day", "people", "stay", "time",
    "address", "postcode", "phone", "entrance fee", "trainID", "duration", "price", "car type",
)
(
    NAME, AREA, PRICE_RANGE, TYPE, FOOD, STARS, INTERNET, PARKING, DEPARTMENT,
    DEPARTURE, DESTINATION, LEAVE_AT, ARRIVE_BY, DAY, PEOPLE, STAY, TIME,
    ADDRESS, POSTCODE, PHONE, FEE, TRAIN_ID, DURATION, TICKET_PRICE, CAR,
) = range(len(SLOTS))
# fmt: on

_CONTACT = ("address", "postcode", "phone")
_ATTRACTION = ("name", "area", "type")
_HOTEL = ("name", "area", "pricerange", "type", "stars", "internet", "parking")
_RESTAURANT = ("name", "area", "pricerange", "food")
_ROUTE, _TIMES = ("departure", "destination"), ("leaveAt", "arriveBy")
_PUBLIC_SERVICE: dict[str, Any] = {
    "requests": _CONTACT,
    "formatted": ("postcode", "phone"),
    "is_followed": False,
    "has_checked_answers": False,
}

MULTIWOZ = Schema(
    domains=(
        Domain(
            "attraction",
            _ATTRACTION,
            requests=(*_ATTRACTION, *_CONTACT, "entrance fee"),
            formatted=("area", "postcode", "phone"),
        ),
        Domain("hospital", ("department",), **_PUBLIC_SERVICE),
        Domain(
            "hotel",
            _HOTEL,
            ("day", "people", "stay"),
            _HOTEL + _CONTACT,
            formatted=("area", "pricerange", "stars", "postcode", "phone"),
        ),
        Domain("police", **_PUBLIC_SERVICE),
        Domain(
            "restaurant",
            _RESTAURANT,
            ("day", "people", "time"),
            _RESTAURANT + _CONTACT,
            formatted=("area", "pricerange", "postcode"),
            # Goals use these variants of the database's names, which ConvLab-2's tracker corrects.
            corrections={"ask": "ask restaurant", "meze bar restaurant": "meze bar"},
        ),
        Domain(
            "taxi",
            _ROUTE + _TIMES,
            requests=("car type", "phone"),
            prerequisites=_ROUTE,
            formatted=("phone",),
            is_venue=False,
            is_taxi=True,
            has_checked_answers=False,
        ),
        Domain(
            "train",
            (*_ROUTE, *_TIMES, "day"),
            ("people",),
            (*_TIMES, "trainID", "duration", "price"),
            prerequisites=(*_ROUTE, "day"),
            formatted=(*_TIMES, "day", "trainID", "duration", "price"),
            is_venue=False,
            has_domain_booking_acts=True,
        ),
    ),
    slots=SLOTS,
    max_turns=40,
    name="name",
    origin="departure",
    destination="destination",
    start="leaveAt",
    end="arriveBy",
    day="day",
    time="time",
    duration="duration",
    amenities=("internet", "parking"),
    times=(*_TIMES, "time"),
    choices={"people": _COUNTS, "stay": _COUNTS, "day": WEEK},
    references={
        "people": "the same",
        "day": "the same day",
        "area": "same area as the {}",
        "pricerange": "in the same price range as the {}",
    },
    penalised=("phone", "area", "type", "food", "internet", "parking", "stars"),
    follows_convlab2=True,
)

DOMAINS = MULTIWOZ.domain_names
ATTRACTION, HOSPITAL, HOTEL, POLICE, RESTAURANT, TAXI, TRAIN = range(len(DOMAINS))
