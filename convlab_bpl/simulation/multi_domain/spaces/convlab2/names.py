"""The names of ConvLab-2's features and acts, in its order.

They restate `sys_da_voc.txt`, `usr_da_voc.txt` and the default state of ConvLab-2 (Zhu et al.,
2020, Apache License 2.0), whose acts are those of the MultiWOZ corpus.
"""

# The slots of each domain and intent. `Name*3` is three acts: the names of the first three matches.
_SYSTEM_ACT_SLOTS = {
    "Attraction-Inform": "Addr*3 Area*3 Choice*3 Fee*2 Name*4 Phone Post Type*5",
    "Attraction-NoOffer": "Area Type none",
    "Attraction-Recommend": "Addr*2 Area Fee Name Phone Post Type",
    "Attraction-Request": "Area Name Price Type",
    "Attraction-Select": "Type*2 none",
    "Booking-Book": "Day Name People Ref Stay Time none",
    "Booking-Inform": "Day Name People none",
    "Booking-NoBook": "Day Name Time none",
    "Booking-Request": "Day People Stay Time",
    "Hospital-Inform": "Addr Department Phone Post",
    "Hospital-Request": "Department",
    "Hotel-Inform": "Addr*2 Area*2 Choice*3 Internet Name*3 Parking Phone Post Price*2 Stars*2 "
    "Type*2",
    "Hotel-NoOffer": "Area Price Stars Type none",
    "Hotel-Recommend": "Addr Area Internet Name Parking Price Stars Type",
    "Hotel-Request": "Area Internet Name Parking Price Stars Type",
    "Hotel-Select": "Area Name Price*2 Type*2 none",
    "Police-Inform": "Addr Name Phone Post",
    "Restaurant-Inform": "Addr*2 Area*2 Choice*3 Food*4 Name*4 Phone Post*2 Price*2 Ref",
    "Restaurant-NoOffer": "Area Food Price none",
    "Restaurant-Recommend": "Addr Area Food Name Phone Post Price",
    "Restaurant-Request": "Area Food Name Price",
    "Restaurant-Select": "Area*2 Food*3 Name Price*2 none",
    "Taxi-Inform": "Arrive Car Depart Dest Leave Phone",
    "Taxi-Request": "Arrive Depart Dest Leave",
    "Train-Inform": "Arrive*2 Choice*2 Day Depart Dest Id Leave*3 Ref Ticket Time",
    "Train-OfferBook": "Arrive Id Leave none",
    "Train-OfferBooked": "Arrive Day Depart Dest Id Leave People Ref Ticket",
    "Train-Request": "Arrive Day Depart Dest Leave People",
    "Train-Select": "Leave none",
} | dict.fromkeys(("general-bye", "general-greet", "general-reqmore", "general-welcome"), "none")
_USER_ACT_SLOTS = {
    "Attraction-Inform": "Area Name Type none",
    "Attraction-Request": "Addr Area Fee Phone Post Type",
    "Hospital-Inform": "Department none",
    "Hospital-Request": "Addr Phone Post",
    "Hotel-Inform": "Area Day Internet Name Parking People Price Stars Stay Type none",
    "Hotel-Request": "Addr Area Internet Parking Phone Post Price Ref Stars Type",
    "Police-Inform": "Name none",
    "Police-Request": "Addr Phone Post",
    "Restaurant-Inform": "Area Day Food Name People Price Time none",
    "Restaurant-Request": "Addr Area Food Phone Post Price Ref",
    "Taxi-Inform": "Arrive Depart Dest Leave none",
    "Taxi-Request": "Car",
    "Train-Inform": "Arrive Day Depart Dest Leave People none",
    "Train-Request": "Arrive Id Leave Ref Ticket Time",
} | dict.fromkeys(("general-bye", "general-greet", "general-thank"), "none")

CONSTRAINTS = {
    "attraction": ("type", "name", "area"),
    "restaurant": ("food", "pricerange", "name", "area"),
    "train": ("leaveAt", "destination", "day", "arriveBy", "departure"),
    "hotel": ("name", "area", "parking", "pricerange", "stars", "internet", "type"),
    "taxi": ("leaveAt", "destination", "departure", "arriveBy"),
    "hospital": ("department",),
}
# The domains whose matches are counted. A `Booking` act refers to the last one mentioned.
COUNTED_DOMAINS = ("attraction", "restaurant", "train", "hotel")
MATCH_COUNTS = ("0", "1", "2", "3", "4", "5_or_more")
COMBINATION_COUNT = 291


def _expand_act_names(act_slots: dict[str, str]) -> tuple[str, ...]:
    names = []
    for prefix, slots in act_slots.items():
        for slot, _, count in (entry.partition("*") for entry in slots.split()):
            if prefix.endswith("Request") or slot == "none":
                names.append(f"{prefix}-{slot}-{'none' if slot == 'none' else '?'}")
            else:
                names += [f"{prefix}-{slot}-{rank + 1}" for rank in range(int(count or 1))]
    return tuple(names)


SYSTEM_ACTS, USER_ACTS = _expand_act_names(_SYSTEM_ACT_SLOTS), _expand_act_names(_USER_ACT_SLOTS)


def get_feature_names(actions: tuple[str, ...]) -> tuple[str, ...]:
    """Return the feature names. Each action has one, but ConvLab-2 never sets a combination's."""
    return (
        *(f"user_{act}" for act in USER_ACTS),
        *(f"system_{action}" for action in actions),
        *(f"known_{domain}_{slot}" for domain, slots in CONSTRAINTS.items() for slot in slots),
        *(f"booked_{domain}" for domain in COUNTED_DOMAINS),
        *(f"matches_{domain}_{count}" for domain in COUNTED_DOMAINS for count in MATCH_COUNTS),
        "terminated",
    )
