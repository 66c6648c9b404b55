import pytest

from cohortwatch.clinic import changes
from cohortwatch.clinic.silent_sites import silent_sites
from cohortwatch.demos import prostate
from cohortwatch.studies.surveillance import simulate


@pytest.mark.slow
def test_the_demo_has_corrections_and_one_silent_site_in_its_last_month():
    *_, november, december = prostate.extracts(simulate(prostate.DESIGN, prostate.SEED))
    counts = changes.count_changes(changes.changes_between(november, december))
    kinds = (changes.REGRADED_BIOPSY, changes.CORRECTED_VALUE, changes.DELETED_VALUE, changes.LATE_VALUE)
    assert [counts[kind] for kind in kinds] == [1, 2, 1, 5]
    assert not silent_sites(november, november.people.index)
    assert [one.site for one in silent_sites(december, december.people.index)] == [prostate.SILENT_SITE]
