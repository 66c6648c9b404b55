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


def test_a_legend_names_only_the_models_drawn_and_each_keeps_its_colour():
    cohort = ask(pbc.records(), pbc.QUESTIONS["survival"]).by_label()
    own = cw.fit(cohort, family="cox", covariates="age").validate(folds=3, as_of=[0], horizons=[3, 5]).result.validation
    score = score_given(own.risks[["id", "horizon", "risk"]], cohort, 0, None, ranks_only=True)
    comparison = Comparison({"Cox": own, "Score": score, "Again": own}, cohort)
    views = AccuracyViews(comparison, comparison.windows[1], False)
    for section in (next(views.over_time()), next(views.subgroups("sex", "Sex"))):
        scales = {one.title: one.chart.to_dict()["layer"][0]["encoding"]["color"]["scale"] for one in section.charts}
        assert scales["AUC"]["domain"] == ["Cox", "Score", "Again"]
        assert scales["Observed / expected"] == {"domain": ["Cox", "Again"], "range": scales["AUC"]["range"][::2]}


def test_risks_of_exactly_zero_are_counted_beside_the_slope_and_do_not_decide_it():
    cohort = ask(pbc.records(), pbc.QUESTIONS["survival"].model_copy(update={"origin": "age"}))
    model = cw.fit(cohort, family="cox", covariates="log(bili_at_entry) + strata(sex)")
    model = model.validate(folds=5, as_of=[0], horizons=[1])
    metrics, zero = model.metrics.set_index("metric"), model.risks.loc[model.risks["risk"] == 0, "id"].astype(str)
    wrong = len(cohort.by_label().outcomes.loc[zero].query("end <= 1 and cause != 'none'"))
    assert metrics.loc[["certain", "certain_and_wrong"], "estimate"].tolist() == [len(zero), wrong] and wrong
    assert 0.4 < metrics.at["calibration_slope", "lower"] < 1 < metrics.at["calibration_slope", "upper"]
    comparison = Comparison({"Cox": model.result.validation}, cohort)
    figures = list(AccuracyViews(comparison, comparison.windows[0], False).overview())[1]
    for notes in (model.notes, figures.notes):
        assert f"exactly 0 or 1: {len(zero)}, of which {wrong} proved wrong" in " ".join(notes)


def test_a_title_does_not_give_a_stratum_as_a_predictor():
    cohort = ask(pbc.records(), pbc.QUESTIONS["survival"])
    analysis = cw.fit(cohort, family="cox", covariates="age + strata(sex)").result.analysis
    assert model_title(analysis, cohort.about) == "Cox model: Age, stratified by Sex"
