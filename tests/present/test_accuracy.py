import cohortwatch as cw
from cohortwatch.cohort.asking import ask
from cohortwatch.demos import pbc
from cohortwatch.present.accuracy.details import AccuracyViews
from cohortwatch.validation.comparing import Comparison
from cohortwatch.validation.given import score_given
from cohortwatch.words import model_title


def test_a_score_judged_by_its_ranks_stands_only_where_ranks_mean_something():
    cohort = ask(pbc.records(), pbc.QUESTIONS["survival"]).by_label()
    own = cw.fit(cohort, family="cox", covariates="age").validate(folds=3, as_of=[0], horizons=[5]).result.validation
    table = cohort.covariates["bili_at_entry"].rename("risk").reset_index()
    comparison = Comparison({"Cox": own, "Score": score_given(table, cohort, 0, 5, ranks_only=True)}, cohort)
    views = AccuracyViews(comparison, comparison.windows[0], False)
    sections = [*views.overview(), *views.over_time(), *views.decisions(0.2), *views.subgroups("sex", "Sex")]
    tables = {table.title: table.frame for section in sections for table in section.tables}
    assert tables["Accuracy"]["Model"].tolist() == ["Cox", "Score"]
    assert tables["Classification"]["Model"].tolist() == ["Cox"]
    assert set(comparison.pooled(views.window, "sex").query("model == 'Score'")["metric"]) <= {"auc", "c_index"}


def test_a_title_does_not_give_a_stratum_as_a_predictor():
    cohort = ask(pbc.records(), pbc.QUESTIONS["survival"])
    analysis = cw.fit(cohort, family="cox", covariates="age + strata(sex)").result.analysis
    assert model_title(analysis, cohort.about) == "Cox model: Age, stratified by Sex"
