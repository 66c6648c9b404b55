"""Cohortwatch as a guest in a user's program."""

import subprocess
import sys

import cohortwatch as cw

FIT = """
import pickle, sys
import altair as alt
import engine

def settings():
    return sys.path[:], alt.data_transformers.active, alt.data_transformers.names(), alt.utils.schemapi.DEBUG_MODE

before = settings()
import cohortwatch as cw
cohort = cw.simulate_surveillance(men=500)
model = cw.fit(cohort, covariates="age")
assert all(chart.to_dict() for chart in (cw.charts(cohort) | model.charts()).values())
assert settings() == before
import app, pages
assert (engine.OWNER, app.OWNER, pages.OWNER) == ("user",) * 3
pickle.dump(model, open("model.pickle", "wb"))
print(model.predict(as_of=1, horizons=[2])["risk"].sum())
"""
READ = """
import pickle
print(pickle.load(open("model.pickle", "rb")).predict(as_of=1, horizons=[2])["risk"].sum())
"""


def test_it_leaves_the_users_modules_and_settings_alone_and_a_model_can_be_pickled(tmp_path):
    for name in ("engine", "app", "pages"):
        (tmp_path / f"{name}.py").write_text("OWNER = 'user'\n")
    fitted, read = (subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) for script in (FIT, READ))
    assert float(read) == float(fitted) > 0


def test_the_public_names_are_those_listed():
    assert dir(cw) == sorted(cw.__all__)
    assert all(getattr(cw, name) for name in cw.__all__)
    assert not hasattr(cw, "Store")
