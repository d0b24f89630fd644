import json
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def reference_data():
    """The folder of reference data, which is not ours to ship."""
    if not (SHARED / "data").is_dir():
        pytest.skip("the reference data in ../shared/data are absent")
    return SHARED / "data"


@pytest.fixture(scope="session")
def reference_fits(reference_data):
    return json.loads((reference_data / "reference_fits.json").read_text())
