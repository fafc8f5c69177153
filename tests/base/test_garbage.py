import gc
import weakref
from threading import Event

import pytest

from mmvis.base import garbage
from mmvis.base.garbage import uncollected


class Circle:
    def __init__(self):
        self.itself = self


def test_the_collector_rests_and_then_loses_nothing():
    with pytest.raises(KeyError), uncollected():
        left = weakref.ref(Circle())
        with uncollected():
            _ = [[] for _ in range(10_000)]
        assert left() and not gc.isenabled()
        raise KeyError
    assert gc.isenabled()
    gc.collect()
    assert left() is None


def test_a_commands_imports_are_never_scanned_again_but_later_garbage_is_collected(monkeypatch):
    monkeypatch.setattr(garbage, "_has_frozen", Event())
    with uncollected(for_good=True):
        lasting = Circle()
    with uncollected(for_good=True), uncollected():
        left = weakref.ref(Circle())
    assert not any(x is lasting for x in gc.get_objects())
    gc.collect()
    assert left() is None
