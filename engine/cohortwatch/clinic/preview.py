"""The worklist in numbers, for data that are not stored."""

from cohortwatch.clinic import worklist
from cohortwatch.clinic.inputs import ReviewInputs
from cohortwatch.clinic.risk import RiskModel
from cohortwatch.clinic.standing import ACTIVE, under_surveillance
from cohortwatch.cohort.asking import ask
from cohortwatch.cohort.question import Question
from cohortwatch.cohort.records import Records
from cohortwatch.words import capitalised


def worklist_counts(inputs: ReviewInputs, records: Records, question: Question, with_risks: bool) -> dict[str, int]:
    """Those of `records` under surveillance, over the threshold and overdue, by the rules and model of `inputs`."""
    cohort = ask(records, question)
    today = worklist.Today(records, under_surveillance(cohort, inputs.rules))
    counts = {capitalised(ACTIVE): len(today.times)}
    if with_risks and inputs.run:
        history = cohort.history(today.times, today.times.index)
        risks = RiskModel.stored(inputs.store, inputs.run).event_risks(history, inputs.rules.horizon)["risk"]
        counts["At or over the threshold"] = int((risks >= inputs.rules.threshold).sum())
    overdue = worklist.overdue(today, inputs.protocol, inputs.rules)
    reasons = worklist.ordered(overdue, today, today.times.iloc[:0], {})
    return counts | reasons.groupby("reason", sort=False)["id"].nunique().to_dict()
