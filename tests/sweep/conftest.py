import pytest

from tests.sweep.harness import Sweep


@pytest.fixture
def make_sweep(tmp_path):
    made = []

    def make(*arguments, **spec):
        made.append(Sweep(tmp_path / f"sweep{len(made)}", *arguments, **spec))
        return made[-1]

    yield make
    for sweep in made:
        sweep.stop()
