"""Against mgcv: random effects, each kind of smooth, and each family and link."""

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
