import numpy as np
import pytest
from statsmodels.stats.meta_analysis import combine_effects

import cohortwatch as cw
from cohortwatch.validation.sites import random_effects


def test_pooling_equals_statsmodels():
    effect, variance = np.array([0.2, 0.9, 0.5, 1.4, 0.3]), np.array([0.04, 0.09, 0.02, 0.1, 0.05])
    peer = combine_effects(effect, variance, method_re="dl")
    expected = peer.mean_effect_re, peer.sd_eff_w_re_hksj, np.sqrt(peer.tau2), peer.q
    assert random_effects(effect, variance) == pytest.approx(expected)


def test_a_site_where_the_model_fails_shows_as_heterogeneity(simulated):
    cohort = simulated(1500)
    west = cohort.people["site"] == "west"

    def pooled():
        model = cw.fit(cohort, family="cox", covariates="x").validate(method="by-site", as_of=[0], horizons=[3])
        tables = model.result.validation.tables
        assert tables["by_site"].query("metric == 'auc'")["people"].sum() == 1500
        assert model.pooled("site")["estimate"].tolist() == pytest.approx(tables["pooled"]["estimate"].tolist())
        return tables["pooled"].set_index("metric").loc["auc"]

    alike = pooled()
    cohort.covariates.loc[west, "x"] = np.random.default_rng(0).normal(size=west.sum())
    unlike = pooled()
    assert unlike["p"] < 0.001 < 0.05 < alike["p"]
    assert unlike["i_squared"] > 0.8
    assert unlike["new_site_lower"] < unlike["lower"] < unlike["estimate"] < alike["estimate"]
