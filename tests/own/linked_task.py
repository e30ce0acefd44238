"""A small model-written task with links, lists and a capacity: slot -> stylist -> shop."""

from convlab_bpl.tasks import open_task

TABLES = {
    "shops.csv": "name,area,address\nQuay,west,1 Quay Road\nMill,east,2 Mill Road\n",
    "stylists.csv": (
        "name,skill,shop,phone\nAna Ruiz,cut;colour,Quay,101\nBo Li,cut,Mill,102\n"
        "Cy Okoro,beard;cut,mill,103\n"
    ),
    "slots.csv": (
        "name,stylist,day,chairs\nT1,Bo Li,monday,1\nT2,ANA  RUIZ,monday,2\nT3,AnaRuiz,tuesday,1\n"
        "T4,Cy Okoro,friday,0\nT5,Bo Li,tuesday,3\n"
    ),
}
# The keys of the released format, and the later ones.
SECTIONS = {
    "slot": (
        'table = "slots.csv"\nconstraints = ["stylist", "day"]\ndetails = { wash = ["yes", "no"] }',
        'links = { stylist = "stylist" }\ncapacity = "chairs"\noffer = ["day"]',
    ),
    "stylist": (
        'table = "stylists.csv"\nconstraints = ["skill", "shop"]\nrequests = ["phone"]',
        'links = { shop = "shop" }\nlists = { skill = ";" }',
    ),
    "shop": ('table = "shops.csv"\nconstraints = ["area"]\nrequests = ["address"]', ""),
}


def write_salon(directory, *replacements, domains=tuple(SECTIONS), has_new_keys=True):
    """Write the task's files with each (old, new) text of `replacements` replaced."""
    sections = (
        "\n".join([f"[domains.{name}]", *SECTIONS[name][: 1 + has_new_keys], ""])
        for name in domains
    )
    files = TABLES | {"salon.toml": "".join(sections)}
    for old, new in replacements:
        assert any(old in text for text in files.values())
        files = {name: text.replace(old, new) for name, text in files.items()}
    for name, text in files.items():
        (directory / name).write_text(text)
    return directory / "salon.toml"


def open_salon(directory, *replacements, **options):
    return open_task(write_salon(directory, *replacements, **options))
