"""What leaves the team, on a cohort so small that most of it must be withheld."""

import numpy as np
import pytest
import vl_convert
from click.testing import CliRunner
from pypdf import PdfReader

from cohortwatch.access.links import link_for
from cohortwatch.access.summaries import frozen_summary
from cohortwatch.actions.sharing import summary_to_share
from cohortwatch.cli import cohortwatch
from cohortwatch.clinic.inputs import review_inputs
from cohortwatch.clinic.worklist import REASONS
from cohortwatch.demos import pbc
from cohortwatch.demos.demo import Demo
from cohortwatch.errors import SpecError
from cohortwatch.present.reports.html import html_bytes
from cohortwatch.present.summary import SharedSummary, summary_document, summary_sections
from tests.clinic.clinic import AUGUST, JUNE, Extract, approved, key_of, latest, load


def eventful():
    extract = Extract(AUGUST)
    del extract.biopsies["A00", 365]
    extract.leave("A01", "Withdrew")
    extract.leave("A02", "died")
    return extract


def share(*arguments, code=0):
    result = CliRunner().invoke(cohortwatch, ["share", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def test_a_small_cohorts_summary_has_one_rounded_count_and_nothing_about_anyone(store):
    run = approved(store, load(store, Extract(JUNE)))
    load(store, eventful())
    summary = summary_to_share(latest(store), None, 10)
    withheld = dict.fromkeys(["Progression", "Treatment", "Death", "Left for other reasons"])
    assert summary.people == summary.people_before == {"Under surveillance": 60} | withheld
    # One man is overdue for a biopsy, and nobody is listed for anything else: the two must look alike.
    assert summary.worklist == dict.fromkeys(REASONS)
    assert not (summary.incidence or summary.accuracy or summary.observed_over_expected)
    text = html_bytes(summary_document(summary)).decode().lower()
    assert not any(word in text for word in (">a00", "withdrew", key_of(store, "A00"), ">58<"))
    assert set(summary_to_share(latest(store), run.id, 10).people.values()) == {60, None}
    assert set(summary_to_share(latest(store), None, 60).people.values()) == {None}


@pytest.mark.parametrize(("end", "label"), [(10, "10"), (2000, "2,000"), (2, "0.2")])
def test_the_time_axis_has_plain_numbers(end, label):
    texts = dict.fromkeys(["title", "subtitle", "source", "caveat"], "")
    summary = SharedSummary(
        **texts, simulated=True, threshold=10, time_unit="years", people={}, incidence={"Death": [(end, 0.2)]}
    )
    (chart,) = (chart for section in summary_sections(summary) for chart in section.charts)
    assert f">{label}</text>" in vl_convert.vegalite_to_svg(chart.chart.to_dict())


def test_curves_and_accuracy_are_made_of_many_peoples_events_or_left_out(store):
    analysis = {"model": {"family": "cox", "covariates": "age"}, "validate": {"as_of": [0], "horizons": [5]}}
    (run,) = Demo("pbc", [pbc.records()], pbc.QUESTIONS, [("survival", analysis)]).save(store)
    summary = summary_to_share(review_inputs(store, "pbc"), run, 10)
    assert list(summary.people.values()) == [145, 170]
    ((*points,),) = summary.incidence.values()
    steps = np.diff([point.share * (145 + 170) for point in points], prepend=0).round(6)
    counts = [*steps, *(count for group in summary.accuracy.groups for count in (group.cases, group.controls))]
    assert len(steps) > 3 and len(summary.accuracy.groups) > 1
    assert all(count >= 10 and count % 5 == 0 for count in counts)
    strict = summary_to_share(review_inputs(store, "pbc"), run, 100).accuracy
    assert not (strict.groups or strict.auc)


def test_the_command_makes_a_frozen_link_lists_revokes_and_audits_it(store):
    load(store, Extract(JUNE))
    made = share("link", "=Site B", "--role", "clinician", "--cohort", "Clinic", "--site", "B", "--patient", "A03")
    assert "nobody else can open" in made.stderr
    secret = made.stdout.strip().partition("?secret=")[2]
    link = link_for(store, secret)
    assert len(link.scope.actor.visible(latest(store).records().people)) == 31
    assert not any(secret.encode() in path.read_bytes() for path in store.home.rglob("*") if path.is_file())

    previewed = summary_to_share(latest(store), None, 10)
    load(store, eventful())
    assert frozen_summary(store, "clinic", link.scope.shared) == previewed != summary_to_share(latest(store), None, 10)

    assert "active" in share("list").stdout
    share("revoke", link.id)
    assert link_for(store, secret) is None and "revoked" in share("list").stdout
    assert [line.split(",")[2] for line in share("audit").stdout.splitlines()] == ["Did", "revoked", "shared"]


def test_the_command_writes_the_offline_report(store, tmp_path):
    load(store, eventful())
    share("report", "Clinic", "--out", out := tmp_path / "new" / "summary.pdf")
    text = PdfReader(out).pages[0].extract_text()
    assert "≤ 10" in text and "research use" in text and "A00" not in text
    share("report", "clinic", "--out", tmp_path / "summary.doc", code=2)


def test_the_command_makes_no_link_from_a_mistaken_request(store):
    load(store, Extract(JUNE))
    share("link", "Someone", code=2)
    share("link", "Someone", "--role", "team", "--site", "A", code=2)
    for wrong in ("--site A", "--role clinician", "--role clinician --site C", "--days 0", "--threshold 11", "--run x"):
        with pytest.raises(SpecError):
            share("link", "Someone", "--cohort", "clinic", *wrong.split())
    assert share("list").stdout == "There are no links.\n"
