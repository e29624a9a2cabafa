import os

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["HF_HUB_OFFLINE"] = "1"  # the tests make their own models
for name in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS", "ZERODIFF_ARTIFACTS"):
    os.environ.pop(name, None)

import pytest  # noqa: E402
import torch  # noqa: E402
from hypothesis import settings  # noqa: E402

from tests import toys  # noqa: E402
from tests.sweep.harness import Sweep  # noqa: E402

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)


@pytest.fixture
def runtime(tmp_path):
    return toys.runtime(tmp_path / "cache")


@pytest.fixture
def float64():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.fixture
def make_sweep(tmp_path):
    made = []

    def make(*arguments, **spec):
        made.append(Sweep(tmp_path / f"sweep{len(made)}", *arguments, **spec))
        return made[-1]

    yield make
    for sweep in made:
        sweep.stop()
