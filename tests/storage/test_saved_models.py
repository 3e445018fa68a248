"""Saved models open with the same predictions: here, in a new process, and in later versions."""

import copy
import io
import pickle
import subprocess
import sys
from pathlib import Path

import condist
import joblib
import pytest
import skops.io
from condist.storage import records
from estimators import SAVED_CASES, answers, every_saved_case
from numpy.testing import assert_allclose, assert_equal

KEPT = sorted(Path(__file__).parent.glob("format_*/*.pickle"))


def revised_answers(model):
    """Those that the changelog says have changed since format 2."""
    if isinstance(model, condist.SplineRegressor):
        return {"cdf", "crps"} | ({"predict_interval"} if model.family != "gaussian" else set())
    return set() if getattr(model, "calibrate", True) else {"predict_interval"}


@pytest.mark.parametrize("path", KEPT, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_kept_model_predicts_what_it_did(path):
    model, X, expected = pickle.loads(path.read_bytes())
    found = answers(model, X)
    if path.parent.name == "format_1":
        # Format 1 did not store the calibration of its intervals.
        expected.pop("predict_interval", None)
    if path.parent.name != f"format_{records.FORMAT}":
        expected = {k: v for k, v in expected.items() if k not in revised_answers(model)}
    for name, values in expected.items():
        assert_allclose(found[name], values, rtol=1e-9, atol=1e-12, err_msg=name)


def test_every_estimator_has_a_kept_model_in_the_current_format():
    assert {path.stem for path in KEPT if path.parent.name == f"format_{records.FORMAT}"} >= {
        *SAVED_CASES
    }
    estimators = {name for name in condist.__all__ if hasattr(getattr(condist, name), "fit")}
    assert {type(case.estimator).__name__ for case in SAVED_CASES.values()} == estimators


@every_saved_case
def test_copies_predict_the_same(case, tmp_path):
    X, y = case.draw()
    model = case.fit(X, y)
    expected = answers(model, X)
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    buffers = []
    saved = pickle.dumps(model, 5, buffer_callback=buffers.append)
    unaligned = pickle.loads(saved, buffers=[memoryview(b" " + b.raw())[1:] for b in buffers])
    saved = skops.io.dumps(model)
    secure = skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
    pickled = pickle.loads(pickle.dumps(model))
    for restored in pickled, copy.deepcopy(model), mapped, unaligned, secure:
        assert_equal(answers(restored, X), expected)


def test_a_new_process_needs_no_import_to_open_them():
    samples = [(case, *case.draw()) for case in SAVED_CASES.values()]
    calls = [(getattr(case.fit(X, y), case.method), X) for case, X, y in samples]
    script = """
import pickle, sys
pickle.dump([predict(X) for predict, X in pickle.load(sys.stdin.buffer)], sys.stdout.buffer)
"""
    reply = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(calls))
    assert_equal(pickle.loads(reply), [predict(X) for predict, X in calls])


@every_saved_case
def test_a_pickle_names_only_numpy_and_our_one_entry_point(case):
    names = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    X, y = case.draw()
    model = case.fit(X, y)
    answers(model, X)
    Recorder(io.BytesIO(pickle.dumps(model))).load()
    assert {name for name in names if not name.startswith("numpy.")} == {"condist._restore"}


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(records, "FORMAT", 999)
        saved = pickle.dumps(SAVED_CASES["isotonic"].fit([1, 2], [1, 2]))
    with pytest.raises(ValueError, match=r"saved in format 999.*Upgrade condist"):
        pickle.loads(saved)
