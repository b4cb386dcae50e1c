import numpy as np
import pytest
import torch
from sklearn.datasets import load_diabetes, load_digits, load_wine, make_classification
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import r2_score, recall_score

from handgrad.errors import UsageError
from handgrad.models import RandomForest, cart, forest, nodes, ranks


def load_tensors(load):
    return map(torch.tensor, load(return_X_y=True))


def grow_forest(x, labels, classes, *steps, **settings):
    model = RandomForest(x.shape[1], classes, **settings)
    for trees in steps:
        model.grow(x, model.targets(labels), trees)
    return model


def assert_same_trees(one, other):
    torch.testing.assert_close(one.state_dict(), other.state_dict(), rtol=0, atol=0)


def test_accuracy_and_importances_on_digits_are_scikit_learns():
    x, y = load_tensors(load_digits)
    models = [grow_forest(x[::2], y[::2], 10, 100, seed=seed) for seed in range(3)]
    references = [
        RandomForestClassifier(random_state=seed).fit(x[::2], y[::2]) for seed in range(3)
    ]
    accuracy = np.mean([(model.predict(x[1::2]) == y[1::2]).numpy() for model in models])
    assert accuracy == pytest.approx(
        np.mean([m.score(x[1::2], y[1::2]) for m in references]), abs=0.01
    )
    np.testing.assert_allclose(
        np.mean([model.importances().numpy() for model in models], axis=0),
        np.mean([model.feature_importances_ for model in references], axis=0),
        atol=0.008,
    )
    assert models[0].importances().sum().item() == pytest.approx(1)


def test_the_out_of_bag_score_of_a_regression_is_scikit_learns():
    x, y = load_tensors(load_diabetes)
    models = [
        r2_score(y, grow_forest(x, y, 0, 100, seed=seed).predict_out_of_bag(x, y)[0])
        for seed in range(3)
    ]
    references = [RandomForestRegressor(oob_score=True, random_state=seed) for seed in range(3)]
    assert np.mean(models) == pytest.approx(
        np.mean([model.fit(x, y).oob_score_ for model in references]), abs=0.02
    )


def test_a_tree_scores_exactly_its_out_of_bag_samples():
    x = torch.arange(1000.0)[:, None]
    model = grow_forest(x, y := x[:, 0], 0, 1)
    scores, has_score = model.predict_out_of_bag(x, y)
    assert torch.equal(has_score, model(x)[:, 0] != x[:, 0])
    assert torch.equal(scores[has_score], model(x)[has_score])
    assert has_score.double().mean().item() == pytest.approx(1 / np.e, abs=0.03)
    with pytest.raises(UsageError, match="1000 training samples"):
        model.predict_out_of_bag(x[1:], y[1:])


@pytest.mark.parametrize(
    ("load", "classes", "criterion"),
    [(load_digits, 10, "gini"), (load_digits, 10, "entropy"), (load_diabetes, 0, None)],
)
def test_the_forest_depends_on_the_seed_and_not_on_the_steps(load, classes, criterion, monkeypatch):
    x, y = (tensor[:300] for tensor in load_tensors(load))
    whole = grow_forest(x, y, classes, 7, criterion=criterion)
    assert_same_trees(whole, grow_forest(x, y, classes, 1, 4, 4, 2, 7, criterion=criterion))
    assert not torch.equal(whole(x), grow_forest(x, y, classes, 7, criterion=criterion, seed=1)(x))
    monkeypatch.setattr(cart, "MAX_SEARCH_VALUES", 200)
    assert_same_trees(whole, grow_forest(x, y, classes, 7, criterion=criterion))


@pytest.mark.parametrize("tree_count", [2, 70])
def test_threads_change_neither_the_trees_nor_the_predictions(
    tree_count, set_thread_count, monkeypatch
):
    monkeypatch.setattr(forest, "MIN_THREAD_SAMPLES", 1)
    x, y = load_tensors(load_digits)
    set_thread_count(1)
    expected = grow_forest(x, y, 10, tree_count, depth=6)
    scores = expected(x), expected.predict_out_of_bag(x, y)
    set_thread_count(3)
    actual = grow_forest(x, y, 10, tree_count, depth=6)
    assert_same_trees(actual, expected)
    torch.testing.assert_close((actual(x), actual.predict_out_of_bag(x, y)), scores, rtol=0, atol=0)


def test_a_forest_that_is_truncated_saved_and_resumed_is_the_same_forest():
    x, y = load_tensors(load_wine)
    model = grow_forest(x, y, 3, 15, seed=4)
    model.truncate(12)
    resumed = RandomForest(**model.hparams)
    resumed.load_state_dict(model.state_dict())
    assert resumed.trees == 12
    resumed.grow(x, resumed.targets(y), 20)
    assert_same_trees(resumed, grow_forest(x, y, 3, 20, seed=4))


def test_the_prediction_is_the_mean_over_the_trees(monkeypatch):
    monkeypatch.setattr(nodes, "MAX_TRAVERSAL_PATHS", 50)
    monkeypatch.setattr(nodes, "MAX_TRAVERSAL_NODES", 20)
    x, y = load_tensors(load_wine)
    model = grow_forest(x, y, 3, 6, depth=2)
    votes = model.predict_members(x)
    torch.testing.assert_close(votes.mean(0), model(x))
    assert torch.equal(votes[0], grow_forest(x, y, 3, 1, depth=2)(x))
    assert model(x[:0]).shape == (0, 3)


def test_a_node_whose_candidate_features_are_constant_tries_others():
    y = torch.arange(60) % 2
    x = torch.zeros(60, 50)
    x[:, 17] = y
    assert (grow_forest(x, y, 2, 20).predict_members(x).argmax(2) == y).all()


def test_a_split_tries_the_square_root_of_the_features():
    y = torch.arange(40) % 2
    x = torch.rand(40, 16, generator=torch.Generator().manual_seed(0))
    x[:, 0] = y
    roots = [tree.feature[0].item() for tree in grow_forest(x, y, 2, 400, depth=1).get_trees()]
    assert roots.count(0) / 400 == pytest.approx(4 / 16, abs=0.05)


def test_balanced_class_weights_raise_the_minority_recall_as_in_scikit_learn(train):
    x, y = make_classification(3000, 8, weights=[0.93], class_sep=0.6, random_state=0)
    settings = {"model": "forest", "data": (x, y), "trees": 40, "min_samples_leaf": 10}
    plain, balanced = (
        train(class_weight=weight, split="40/0/60", gradient=None, **settings).trained
        for weight in ("none", "balanced")
    )
    reference = RandomForestClassifier(
        40, min_samples_leaf=10, class_weight="balanced", random_state=0
    )
    x_test, y_test = balanced.data.rows("test")
    expected = recall_score(y_test, reference.fit(*balanced.data.rows("train")).predict(x_test))
    assert balanced.metrics["test/recall"] == pytest.approx(expected, abs=0.12)
    assert balanced.metrics["test/recall"] > plain.metrics["test/recall"] + 0.15
    assert "oob/accuracy" in plain.metrics.keys() - balanced.metrics.keys()
    assert min(tree.sample_count.min() for tree in balanced.model.get_trees()) == 10


def test_ordered_samples_get_no_out_of_bag_metrics(train):
    training = train(model="forest", data="diabetes", trees=3, shuffle=False, gradient=None).trained
    assert {tag.partition("/")[0] for tag in training.metrics} == {"train", "val", "test"}


def test_scanning_sparse_columns_gives_the_same_forest(monkeypatch):
    generator = torch.Generator().manual_seed(0)
    x = (torch.rand(300, 60, generator=generator) - 0.95).clamp(min=0)
    y = (x @ torch.randn(60, 3, generator=generator)).argmax(1)
    sparse = grow_forest(x, y, 3, 4)
    monkeypatch.setattr(ranks, "MAX_SPARSE_DENSITY", 0)
    assert_same_trees(sparse, grow_forest(x, y, 3, 4))


def test_the_saved_size_does_not_depend_on_the_class_count():
    x = torch.rand(1000, 4, generator=torch.Generator().manual_seed(0))
    model = grow_forest(x, torch.arange(1000) % 200, 200, 2)
    node_count = sum(len(tree.feature) for tree in model.get_trees())
    assert sum(tensor.nbytes for tensor in model.state_dict().values()) < 17 * node_count
