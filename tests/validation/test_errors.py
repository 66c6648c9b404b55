from dataclasses import replace

import pytest

import cohortwatch as cw
from cohortwatch.api.model import analysis_of
from cohortwatch.cohort.asking import ask
from cohortwatch.demos import pbc
from cohortwatch.validation.run import execute


def labelled(prefix):
    cohort = ask(pbc.records(), pbc.QUESTIONS["survival"])
    return replace(cohort, people=cohort.people.assign(label=prefix + cohort.people["label"]))


def test_an_error_in_a_stored_cohort_names_the_hospitals_id():
    cohort = labelled("H-")
    analysis = analysis_of(cohort, {"family": "joint", "markers": [{"name": "bili", "distribution": "count"}]}, 1)
    with pytest.raises(cw.DataError, match="for id 'H-"):
        execute(analysis, cohort)


def test_an_error_in_an_external_cohort_names_that_hospitals_id():
    cohort, other = labelled("H-"), labelled("Other/")
    values = other.measurements
    wrong = (values["marker"] == "bili") & (values["id"] == "7")
    other = replace(other, measurements=values.assign(value=values["value"].mask(wrong, 0)))
    model = {"family": "joint", "markers": [{"name": "bili", "transform": "log"}]}
    analysis = analysis_of(cohort, model, 1, {"method": "external", "cohort": {}, "as_of": [1], "horizons": [3]})
    with pytest.raises(cw.DataError, match="is 0 at time 0 for id 'Other/7'"):
        execute(analysis, cohort, other)
