"""Against mgcv: random effects, each kind of smooth, and each family and link."""

import numpy as np
import pytest

import islay
from tests.reference import Case

TICKS = "TICKS ~ factor(YEAR) + s(HEIGHT)"
BOTH = "~ s(age) + s(lwt)"
SEIZURES = "y ~ s(lbase) + s(period, k=4)"
MODELS = {
    "re_gaussian": ('Reaction ~ s(Days, k=5) + s(Subject, bs="re") + s(Days, Subject, bs="re")', {}),
    "re_weak": ('bwt ~ s(lwt) + s(age, bs="re") + s(smoke, age, bs="re")', {}),
    "re_binomial": ('cbind(incidence, size - incidence) ~ factor(period) + s(herd, bs="re")', {"family": "binomial"}),
    "re_nested": ('angle ~ s(temp, k=4) + s(replicate, bs="re") + s(recipe, replicate, bs="re")', {}),
    "re_poisson": (f'{TICKS} + s(LOCATION, bs="re") + s(BROOD, bs="re")', {"family": "poisson"}),
    "re_negative_binomial": (f'{TICKS} + s(LOCATION, bs="re")', {"family": "negative_binomial"}),
    "re_broods": (f'{TICKS} + s(LOCATION, bs="re") + s(BROOD, bs="re")', {"family": "negative_binomial"}),
    "re_slopes": (
        'y ~ s(lbase) + s(lage, k=5) + s(subject, bs="re") + s(period, subject, bs="re")', {"family": "quasipoisson"}
    ),
    "tp_one": ('bwt ~ s(age, bs="tp") + s(lwt, bs="tp")', {}),
    "tp_two": ("low ~ s(age, lwt)", {"family": "binomial"}),
    "tp_spatial": ('mag ~ s(long, lat) + s(depth, bs="tp")', {}),
    "tp_by": ('bwt ~ factor(smoke) + s(lwt, bs="tp", by=factor(smoke))', {}),
    "ps": ('bwt ~ s(age, bs="ps") + s(lwt, bs="ps", k=12)', {}),
    "ps_te": ('bwt ~ te(age, lwt, bs="ps")', {}),
    "ti": ("stations ~ s(mag) + s(depth) + ti(mag, depth)", {}),
    "ti_weak": ("bwt ~ ti(age) + ti(lwt) + ti(age, lwt, k=4)", {}),
    "numeric_by": ("bwt ~ s(age) + s(lwt, by=ftv)", {}),
    "numeric_by_tp": ('medv ~ s(lstat) + s(age, bs="tp", by=rm)', {}),
    "ordered_by": ("bwt ~ factor(race) + s(lwt) + s(lwt, by=ordered(race))", {}),
    "select": (f"bwt {BOTH}", {"select": True}),
    "gaussian_log": (f"bwt {BOTH}", {"link": "log"}),
    "probit": (f"low {BOTH}", {"family": "binomial", "link": "probit"}),
    "cloglog": (f"low {BOTH}", {"family": "binomial", "link": "cloglog"}),
    "cauchit": (f"low {BOTH}", {"family": "binomial", "link": "cauchit"}),
    "quasibinomial": (f"low {BOTH}", {"family": "quasibinomial"}),
    "poisson_sqrt": (f"ftv {BOTH}", {"family": "poisson", "link": "sqrt"}),
    "quasipoisson": (f"ftv {BOTH}", {"family": "quasipoisson"}),
    "negative_binomial": (f"ftv {BOTH}", {"family": "negative_binomial"}),
    "negative_binomial_sqrt": (f"ftv {BOTH}", {"family": "negative_binomial", "link": "sqrt"}),
    "given_theta": (f"ftv {BOTH}", {"family": "negative_binomial", "theta": 2}),
    "gamma_inverse": (f"I(bwt / 1000) {BOTH}", {"family": "gamma", "link": "inverse"}),
    "gamma_identity": (f"bwt {BOTH}", {"family": "gamma", "link": "identity"}),
    "inverse_gaussian": (f"I(bwt / 1000) {BOTH}", {"family": "inverse_gaussian"}),
    "inverse_gaussian_log": (f"bwt {BOTH}", {"family": "inverse_gaussian", "link": "log"}),
    "tweedie": (SEIZURES, {"family": "tweedie"}),
    "tweedie_random": ('total.fruits ~ nutrient + s(popu, bs="re") + s(amd, popu, bs="re")', {"family": "tweedie"}),
    "given_power": (SEIZURES, {"family": "tweedie", "power": 1.3}),
}  # fmt: skip


@pytest.mark.parametrize("name", MODELS)
def test_the_fit_and_its_inference_are_mgcvs(name):
    case, (formula, options) = Case(f"field_{name}"), MODELS[name]
    model = islay.GAMRegressor(formula, **options).fit(case.table)
    table, interval = model.smooth_table(), model.predict_interval(case.table.iloc[case.values["rows"]])
    case.check(link=interval.link, link_se=interval.link_se, coef_se=model.coefficient_table().std_error)
    case.check(reml=model.summary().to_dict()["smoothing_score"], scale=model.scale_)
    case.check(edf=table.edf, ref_df=table.ref_df, statistic=table.statistic, p_value=table.p_value)
    if "parameter" in case.values:
        case.check(parameter=model.power_ if options["family"] == "tweedie" else model.theta_)
    if "random" in case.values and name != "re_weak":  # whose variances are 0
        components = model.variance_components()[: len(case.values["random"])]
        case.check(std_dev=components.std_dev, limits=components[["lower", "upper"]])
    if case.values["aic"] is None:
        assert np.isnan(model.aic_)
    elif name.startswith("inverse_gaussian"):  # mgcv takes the deviance over the scale to be the number of rows
        case.check(aic=model.aic_ + len(case.table) - model.deviance_ / model._solution.statistics.reml_scale)
    elif formula.startswith("TICKS"):  # The manual says how the correction for choosing the smoothing differs.
        assert model.aic_ == pytest.approx(case.values["aic"], abs=1)
    else:
        case.check(aic=model.aic_)


def test_a_monotone_smooth_is_that_of_pcls():
    case = Case("field_monotone")
    rows = case.table.iloc[case.values["rows"]]
    rising = islay.GAMRegressor('medv ~ s(dis, bs="mpi", k=12)').fit(case.table)
    falling = islay.GAMRegressor('I(-medv) ~ s(dis, bs="mpd", k=12)').fit(case.table)
    case.check(fit=rising.predict(rows))
    case.check(fit=-falling.predict(rows))
    assert np.abs(rising.predict(rows) - case.values["unconstrained"]).max() > 0.5


def test_site_effects_and_overdispersion_straighten_the_grouse_curve():
    ticks = Case("field_re_broods").table
    assert islay.GAMRegressor(TICKS, family="poisson").fit(ticks).edf_.item() > 8
    model = islay.GAMRegressor(f'{TICKS} + s(LOCATION, bs="re")', family="negative_binomial").fit(ticks)
    assert model.edf_["s(HEIGHT)"] == pytest.approx(1, abs=0.01)
    assert "Double k" not in str(model.summary())
