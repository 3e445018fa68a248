"""The models of `keep_combined_models.py` answer as they did in the version that saved them."""

import lzma
import pickle
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from saved_answers import lasting_answers

KEPT = sorted(Path(__file__).parent.glob("format_*/combined/*.pickle.xz"))


@pytest.mark.filterwarnings("ignore::UserWarning")  # of new levels, gaps and later dates
@pytest.mark.parametrize("path", KEPT, ids=lambda path: f"{path.parents[1].name}-{path.name}")
def test_a_kept_model_answers_as_it_did_and_so_when_saved_anew(path):
    model, (columns, index), expected = pickle.loads(lzma.decompress(path.read_bytes()))
    for opened in model, pickle.loads(pickle.dumps(model)):
        found = lasting_answers(opened, pd.DataFrame(columns, index))
        for name, values in expected.items():
            assert_allclose(found[name], values, rtol=1e-9, atol=1e-12, err_msg=name)
