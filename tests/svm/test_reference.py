"""The same numbers as R's e1071 and quadprog."""

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

import islay
from tests.reference import Case, case_names

QUADRATIC = {"kernel": "polynomial", "degree": 2, "C": 0.01}
OJ_SETTINGS = {
    "linear_scaled": {"kernel": "linear", "C": 0.01},
    "linear_scaled_cost1": {"kernel": "linear"},
    "linear_unscaled": {"kernel": "linear", "C": 0.01, "standardize": False},
    "polynomial_scaled": QUADRATIC,
    "polynomial3_scaled": {"kernel": "polynomial", "C": 0.001},
    "polynomial_unscaled": QUADRATIC | {"standardize": False, "formula": "Purchase ~ . - WeekofPurchase"},
    "radial_scaled": {},
    "radial_unscaled": {"standardize": False},
}


def confusion(model, table, response):
    return confusion_matrix(model.predict(table), table[response])


@pytest.mark.parametrize("name", case_names("svm_oj_"))
def test_orange_juice(name):
    case = Case(name)
    train, test = case.table[:800], case.table[800:]
    model = islay.SVMClassifier("Purchase ~ .", tol=1e-6).set_params(**OJ_SETTINGS[name.removeprefix("svm_oj_")])
    model.fit(train)

    assert [name.removesuffix("Yes") for name in model.design_names_] == case.values["columns"]
    # R's values are positive for CH, the class of its first row; ours for MM, the second in order.
    case.check(
        decision=-model.decision_function(case.table.iloc[case.values["at_rows"]]),
        rho=model.intercept_[0],
        dual_objective=model.dual_objective_,
        primal_objective=model.dual_objective_ + model.duality_gap_,
        n_support=len(model.support_),
        n_support_by_class=model.n_support_,
        test_confusion=confusion(model, test, "Purchase"),
    )
    if name == "svm_oj_linear_unscaled":
        # libsvm's float32 leaves R's values 0.002 off here, which is enough to flip the two rows within 0.0007
        # of the boundary. Ours is the optimum, since both its objectives lie between R's.
        assert case.values["dual_objective"] < model.dual_objective_
        assert model.dual_objective_ + model.duality_gap_ < case.values["primal_objective"]
        predicted = np.where(model.decision_function(train) > -0.0007, "MM", "CH")
        case.check(train_confusion=confusion_matrix(predicted, train.Purchase))
    else:
        case.check(train_confusion=confusion(model, train, "Purchase"))
    if "w" in case.values:
        case.check(w=-model.coef_[0])


@pytest.mark.parametrize(
    ("name", "settings"),
    [("svm_iris_ovo_linear", {"kernel": "linear", "standardize": False}), ("svm_iris_ovo_radial", {})],
)
def test_one_versus_one(name, settings):
    case = Case(name)
    model = islay.SVMClassifier("Species ~ .", **settings).fit(case.table)

    assert ["/".join(pair) for pair in model.machines_] == case.values["pairs"]
    case.check(
        decision=model.margins(case.table.iloc[case.values["at_rows"]]),
        dual_objective=model.dual_objective_,
        n_support=len(model.support_),
        n_support_by_class=model.n_support_,
        confusion=confusion(model, case.table, "Species"),
        rho=-model.intercept_,
    )


def test_one_versus_all():
    case = Case("svm_iris_ova_radial")
    model = islay.SVMClassifier("Species ~ .", multiclass="ova").fit(case.table)
    case.check(
        decision=model.decision_function(case.table.iloc[case.values["at_rows"]]),
        confusion=confusion(model, case.table, "Species"),
    )


@pytest.mark.parametrize("name", case_names("hard_margin_"))
def test_maximal_margin(name):
    case = Case(name)
    model = islay.MaximalMarginClassifier("Species ~ " + " + ".join(case.values["columns"])).fit(case.table[:100])
    case.check(beta0=model.intercept_[0], beta=model.coef_[0], M=model.margin_, support_rows=model.support_)


@pytest.mark.parametrize(
    ("name", "rows"), [("budget_iris", slice(50, 150)), ("budget_iris_unbalanced", slice(50, 125))]
)
def test_budget(name, rows):
    case = Case(name)
    table = case.table[rows]
    model = islay.SupportVectorClassifier("Species ~ " + " + ".join(case.values["columns"]), standardize=False)
    for solution in case.values["solutions"]:
        model.set_params(budget=solution["budget"], C=None).fit(table)
        case.check(
            solution,
            budget=model.budget_,
            M=model.margin_,
            beta=model.coef_[0],
            beta0=model.intercept_[0],
            equivalent_cost=model.C_,
            n_violating_margin=np.count_nonzero(model.slack_),
            n_on_or_violating_margin=len(model.support_),
        )
        model.set_params(budget=None, C=model.C_).fit(table)
        case.check(solution, budget=model.budget_, beta=model.coef_[0])

    least, unbounded = case.values["min_budget"], case.values["unbounded_from"]
    assert model.set_params(C=None, budget=least).fit(table).budget_ == pytest.approx(least)
    for budget in (-1, 0, 0.99 * least, unbounded):
        with pytest.raises(islay.OptionError, match=rf"from {least:.6g} .* not including, {unbounded} "):
            model.set_params(budget=budget).fit(table)
