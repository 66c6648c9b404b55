from dataclasses import replace

import pytest

import cohortwatch as cw
from cohortwatch.api.model import analysis_of
from cohortwatch.cohort.asking import ask
from cohortwatch.demos import pbc
from cohortwatch.validation.run import execute


def test_an_error_in_a_stored_cohort_names_the_hospitals_id():
    cohort = ask(pbc.records(), pbc.QUESTIONS["survival"])
    cohort = replace(cohort, people=cohort.people.assign(label="H-" + cohort.people["label"]))
    analysis = analysis_of(cohort, {"family": "joint", "markers": [{"name": "bili", "distribution": "count"}]}, 1)
    with pytest.raises(cw.DataError, match="for id 'H-"):
        execute(analysis, cohort)
