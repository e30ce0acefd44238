"""The movie, restaurant and taxi tasks, with the platform quirks that published results depend on.

The slot lists, their order and the rule agents' scripts are those of the Microsoft Dialogue
Challenge platform (Li et al. 2018, arXiv:1807.11125), in xiul-msr/e2e_dialog_challenge at the
commit that `data/datasets.py` names. Under its `system/src/deep_dialog/`:

- `slots`: `data_movie/slot_set.txt`, `data_restaurant/restaurant_slots.txt` and
  `data_taxi/taxi_slots.txt`
- the system's informs and requests, and the scripts: `dialog_config.py`
- the slots that a search or a count ignores: `dialog_system/kb_helper.py`
- the slots of the user's first turn: `usersims/`
"""

from functools import partial
from pathlib import Path

from convlab_bpl.data.datasets import DATASETS, find_single_domain_directory
from convlab_bpl.data.safe_pickle import read_pickle
from convlab_bpl.errors import InputError
from convlab_bpl.goals import Goal, Slot, SlotRole
from convlab_bpl.simulation.single_domain.schema import Schema
from convlab_bpl.tasks.single_domain.task import SingleDomainData, SingleDomainTask


def _split_names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


_make_schema = partial(
    Schema,
    # `ticket` is missing here, so no row matches after it is informed.
    unsearched=_split_names(
        "reservation taxi taskcomplete numberofpeople occasion personfullname mealtype "
        "restauranttype greeting distanceconstraints other name closing"
    ),
    # `numberofpeople` is missing here, so the joint count is zero after it is informed.
    uncounted=("taxi",),
    echoed=("numberofpeople",),
    unspoken=("closing",),
)

_MOVIE_REQUESTS = _split_names(
    "moviename theater starttime date numberofpeople genre state city zip critic_rating "
    "mpaa_rating distanceconstraints video_format theater_chain price actor description other "
    "numberofkids"
)
_RESTAURANT_REQUESTS = _split_names(
    "address atmosphere choice city cuisine date distanceconstraints dress_code food mealtype "
    "numberofpeople numberofkids occasion personfullname rating restaurantname restauranttype "
    "seating starttime state zip other"
)
_TAXI_REQUESTS = _split_names(
    "taxi dropoff_location cost pickup_location taxi_company city zip pickup_location_city state "
    "other numberofpeople pickup_time dropoff_location_city date car_type name distanceconstraints"
)

SCHEMAS = {
    "movie": _make_schema(
        "movie",
        slots=_split_names(
            "actor actress city closing critic_rating date description distanceconstraints genre "
            "greeting implicit_value movie_series moviename mpaa_rating numberofpeople "
            "numberofkids taskcomplete other price seating starttime state theater theater_chain "
            "video_format zip result ticket mc_list"
        ),
        booking="ticket",
        informs=(*(s for s in _MOVIE_REQUESTS if s != "numberofpeople"), "taskcomplete", "ticket"),
        requests=_MOVIE_REQUESTS,
        scripted_requests=_split_names("moviename starttime city date theater numberofpeople"),
        scripted_informs=("moviename", "theater"),
        max_turns=40,
        opening=("moviename",),
    ),
    "restaurant": _make_schema(
        "restaurant",
        slots=_split_names(
            "address atmosphere choice city closing cuisine date distanceconstraints dress_code "
            "food greeting implicit_value mealtype numberofpeople numberofkids occasion other "
            "personfullname phonenumber pricing rating restaurantname restauranttype seating "
            "starttime state zip result mc_list taskcomplete reservation"
        ),
        booking="reservation",
        informs=_RESTAURANT_REQUESTS
        + _split_names("closing phonenumber pricing reservation taskcomplete greeting"),
        requests=_RESTAURANT_REQUESTS,
        scripted_requests=_split_names("restaurantname date numberofpeople starttime address"),
        scripted_informs=("restaurantname", "address"),
        max_turns=30,
        opening=("restaurantname",),
        drops_questions_if_refused=True,
    ),
    "taxi": _make_schema(
        "taxi",
        slots=_split_names(
            "car_type city closing date distanceconstraints dropoff_location greeting name "
            "numberofpeople other pickup_location dropoff_location_city pickup_location_city "
            "pickup_time state cost taxi_company mc_list taskcomplete taxi zip result"
        ),
        booking="taxi",
        informs=(*_TAXI_REQUESTS, "taskcomplete", "greeting", "closing"),
        requests=_TAXI_REQUESTS,
        scripted_requests=_split_names(
            "pickup_location dropoff_location date numberofpeople pickup_time car_type taxi"
        ),
        scripted_informs=("car_type", "cost"),
        max_turns=30,
        opening=("pickup_location", "greeting"),
        drops_questions_if_refused=True,
        drops_questions_if_booked=True,
    ),
}


def load_published_task(name: str, data_directory: Path | None) -> SingleDomainTask:
    """Load the movie, restaurant or taxi task from `data_directory`, or else from the cache."""
    directory = find_single_domain_directory(name, data_directory)
    files = {file_name: directory / file_name for file_name in DATASETS[name].files}
    table, entries, values = map(read_pickle, files.values())
    try:
        rows = [table[key] for key in sorted(table)]
        goals = [_convert_goal(name, entry, str(number)) for number, entry in enumerate(entries, 1)]
        if not (rows and goals):
            raise ValueError(f"expected rows and goals, got {len(rows)} and {len(goals)}")
        data = SingleDomainData(rows, goals, values, files, is_case_sensitive=True)
        return SingleDomainTask(SCHEMAS[name], data)
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise InputError(f"{directory} does not contain valid {name} data: {error!r}") from error


def _convert_goal(domain: str, entry: dict[str, dict[str, str]], name: str) -> Goal:
    """Convert a published goal. Values are not normalized: the platform compares them verbatim."""
    slots = [Slot(domain, SlotRole.CONSTRAINT, *pair) for pair in entry["inform_slots"].items()]
    slots += [Slot(domain, SlotRole.REQUEST, slot) for slot in entry["request_slots"]]
    return Goal((domain,), tuple(slots), name)
