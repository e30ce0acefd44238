"""A ConvLab NLU behind `ExternalNLU`, and the normalization of its spans."""

import pytest
from helpers import TOWN

from convlab_bpl.errors import InputError
from convlab_bpl.language.nlu.base import DialogueContext
from convlab_bpl.language.nlu.external import ExternalNLU
from convlab_bpl.language.nlu.values import Lexicon
from convlab_bpl.tasks import open_task


class EchoNLU:
    """Reads a message as acts that are separated by `;`, with fields that are separated by `,`."""

    def predict(self, utterance, context=()):
        return [act.split(",") for act in utterance.split(";")]


def create_nlu(task, name=f"{__name__}:EchoNLU"):
    return ExternalNLU(task, Lexicon(task), name)


def parse_message(nlu, text, domain="hotel"):
    [acts] = nlu.parse_utterances([text], [DialogueContext(domain)])
    return ";".join(map(",".join, acts))


@pytest.fixture(scope="module")
def nlu(multiwoz):
    return create_nlu(multiwoz)


@pytest.mark.parametrize(
    ("text", "expected"),
    {
        "Inform,Hotel,Price,moderately": "inform,hotel,pricerange,moderate",
        "Inform,Hotel,Area,north end of town": "inform,hotel,area,north",
        "Inform,Hotel,Area,north or east": "inform,hotel,area,north|east",
        "Inform,Hotel,Price,not too expensive": "inform,hotel,pricerange,!=expensive",
        "Inform,Hotel,Area,does n't really matter": "inform,hotel,area,dontcare",
        "Inform,Hotel,Parking,none": "inform,hotel,parking,yes",
        "Inform,Hotel,Parking,no": "inform,hotel,parking,no",
        "Inform,Hotel,Stars,at least three": "inform,hotel,stars,>=3",
        "Inform,Hotel,Name,Huntingdon": "inform,hotel,name,huntingdon marriott hotel",
        "Inform,Booking,People,two": "inform,hotel,people,2",
        "Inform,Hotel,People,many": "unclear,hotel,people,none",
        "Inform,Hotel,Day,the same day": "inform,hotel,day,the same day",
        "Inform,Restaurant,Food,Martian": "inform,restaurant,food,martian",
        "Inform,Restaurant,Time,7": "unclear,restaurant,time,07:00|19:00",
        "inform,train,leave at,after 5 pm": "inform,train,leaveAt,17:00",
        "request,train,price,": "request,train,price,?",
        "Inform,Hotel,Sauna,yes": "unsupported,hotel,none,sauna",
        "Inform,Flight,People,2": "unsupported,general,none,flight",
        "thank,general,none,none;bye,general,none,none": "bye,general,none,none",
    }.items(),
)
def test_acts_are_normalized(nlu, text, expected):
    assert parse_message(nlu, text) == expected


def test_foreign_domain_and_currency_are_unsupported():
    nlu = create_nlu(open_task(str(TOWN)))
    text = "Inform,Hotel,People,2;Inform,Restaurant,Price,under $20"
    assert parse_message(nlu, text, "restaurant") == (
        "unsupported,general,none,hotel;unsupported,restaurant,none,under $20"
    )


def test_invalid_class_or_result_raises_input_error(multiwoz, nlu):
    with pytest.raises(InputError, match="lacks the method predict"):
        create_nlu(multiwoz, "pathlib:Path")
    with pytest.raises(InputError, match=r"not a list of \[intent, domain, slot, value\]"):
        parse_message(nlu, "Inform,Hotel")
