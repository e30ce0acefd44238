import pytest

from convlab_bpl.language.interface import EnglishInterface
from convlab_bpl.tasks import open_task

SURGERY_FILES = {
    "surgery.toml": """
[domains.doctor]
table = "doctors.csv"
constraints = ["specialty", "language", "fee"]
requests = ["phone", "fee"]
ranges = ["fee"]
lists = { language = ";" }

[domains.appointment]
table = "appointments.csv"
constraints = ["doctor", "day", "time"]
ranges = ["time"]
details = { visit = ["first visit", "follow-up"] }
links = { doctor = "doctor" }
capacity = 1
offer = ["doctor", "day", "time"]
""",
    "doctors.csv": """name,specialty,language,fee,phone
Dr Abara,dermatology,English,70,01632 960701
Dr Berg,cardiology,English;Danish,110,01632 960702
Dr Costa,pediatrics,English;Italian,90,01632 960703
""",
    "appointments.csv": """name,doctor,day,time
A1,Dr Abara,Monday,09:00
A2,Dr Berg,Monday,14:00
A3,Dr Berg,Monday,11:00
A4,Dr Costa,Wednesday,15:00
A5,Dr Berg,Wednesday,09:30
A6,Dr Abara,Friday,10:00
""",
}


@pytest.fixture(scope="session")
def interface(multiwoz):
    return EnglishInterface(multiwoz)


@pytest.fixture(scope="session")
def bikes_interface(bikes):
    return EnglishInterface(bikes)


@pytest.fixture(scope="session")
def town_interface(town):
    return EnglishInterface(town)


@pytest.fixture(scope="session")
def surgery_interface(tmp_path_factory):
    """Return the interface of three doctors and six appointments, each for one patient."""
    directory = tmp_path_factory.mktemp("surgery")
    for name, text in SURGERY_FILES.items():
        (directory / name).write_text(text)
    return EnglishInterface(open_task(str(directory / "surgery.toml")))
