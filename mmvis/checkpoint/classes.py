"""Lists the classes of known data sets, and matches the names that mean the same class."""

import re
from collections.abc import Sequence

from mmvis.config.schema import ClassSet

_LISTS: dict[ClassSet, str] = {
    "coco": """
        person bicycle car motorcycle airplane bus train truck boat traffic_light fire_hydrant
        stop_sign parking_meter bench bird cat dog horse sheep cow elephant bear zebra giraffe
        backpack umbrella handbag tie suitcase frisbee skis snowboard sports_ball kite baseball_bat
        baseball_glove skateboard surfboard tennis_racket bottle wine_glass cup fork knife spoon
        bowl banana apple sandwich orange broccoli carrot hot_dog pizza donut cake chair couch
        potted_plant bed dining_table toilet tv laptop mouse remote keyboard cell_phone microwave
        oven toaster sink refrigerator book clock vase scissors teddy_bear hair_drier toothbrush
    """,
    "ytvis2019": """
        person giant_panda lizard parrot skateboard sedan ape dog snake monkey hand rabbit duck cat
        cow fish train horse turtle bear motorbike giraffe leopard fox deer owl surfboard airplane
        truck zebra tiger elephant snowboard boat shark mouse frog eagle earless_seal tennis_racket
    """,
    "ytvis2021": """
        airplane bear bird boat car cat cow deer dog duck earless_seal elephant fish flying_disc
        fox frog giant_panda giraffe horse leopard lizard monkey motorbike mouse parrot person
        rabbit shark skateboard snake snowboard squirrel surfboard tennis_racket tiger train truck
        turtle whale zebra
    """,
    "ovis": """
        Person Bird Cat Dog Horse Sheep Cow Elephant Bear Zebra Giraffe Poultry Giant_panda Lizard
        Parrot Monkey Rabbit Tiger Fish Turtle Bicycle Motorcycle Airplane Boat Vehical
    """,
}
KNOWN = {name: names.split() for name, names in _LISTS.items()}
COCO_IDS = [i for i in range(1, 91) if i not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]

_SYNONYMS = {
    "aeroplane": "airplane",
    "flying_disc": "frisbee",
    "motorbike": "motorcycle",
    "sedan": "car",
    "vehical": "vehicle",
}
_BROADER = {
    "ape": "monkey",
    "eagle": "bird",
    "owl": "bird",
    "car": "vehicle",
    "bus": "vehicle",
    "truck": "vehicle",
}


def map_classes(source: Sequence[str], target: Sequence[str]) -> list[int]:
    """Returns, for each source class, the index of the target class that covers it, or -1."""
    literal = {name: index for index, name in enumerate(_literal(target))}
    meant = {name: index for index, name in enumerate(_canonical(target))}
    return [
        literal.get(name, meant.get(meaning, meant.get(_BROADER.get(meaning, ""), -1)))
        for name, meaning in zip(_literal(source), _canonical(source), strict=True)
    ]


def best_sources(source: Sequence[str], target: Sequence[str]) -> dict[int, int]:
    """Returns the source class whose weights suit each target class best, by their indices.

    A target class that covers no source class is left out.
    """
    ours, theirs = _canonical(target), _canonical(source)
    rows = map_classes(source, target)
    pairs = [(row, source_row) for source_row, row in enumerate(rows) if row >= 0]

    def fitness(pair: tuple[int, int]) -> tuple[bool, bool, int]:
        row, source_row = pair
        return target[row] == source[source_row], ours[row] == theirs[source_row], -source_row

    return dict(sorted(pairs, key=fitness))  # The last pair of a class wins.


def _literal(names: Sequence[str]) -> list[str]:
    """Returns the names as they are, except that a computer's mouse gets a name of its own."""
    # Beside a keyboard, as in COCO, a mouse is not the animal that YouTube-VIS means.
    device = {"mouse": "computer_mouse"} if "keyboard" in map(str.casefold, names) else {}
    return [device.get(name.casefold(), name) for name in names]


def _canonical(names: Sequence[str]) -> list[str]:
    """Returns the names in one spelling, with one word for each set of synonyms."""
    plain = (re.sub(r"[\s-]+", "_", name.strip().casefold()) for name in _literal(names))
    return [_SYNONYMS.get(name, name) for name in plain]
