"""Models trained with scikit-learn, XGBoost and LightGBM, against those libraries and ONNX Runtime."""

import lightgbm
import numpy as np
import onnxmltools
import pytest
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import ensemble, linear_model, preprocessing, svm
from sklearn.base import clone, is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import ferrule
from graphs import assert_same, random, run_ort


def table(seed, missing):
    """Five real features and a category, and a target that depends on both kinds."""
    x = random(300, 6, seed=seed)
    x[:, 5] = np.arange(300) % 7
    y = x[:, 0] + x[:, 1] * x[:, 2] + np.isin(x[:, 5], [1, 4, 6]) - 0.5
    if missing:
        x[::9, 0] = np.nan
    return x, y


def export(estimator, x):
    if isinstance(estimator, lightgbm.LGBMModel | xgboost.XGBModel):
        is_xgboost = isinstance(estimator, xgboost.XGBModel)
        convert = onnxmltools.convert_xgboost if is_xgboost else onnxmltools.convert_lightgbm
        return convert(estimator, initial_types=[("X", FloatTensorType([None, x.shape[1]]))])
    return skl2onnx.to_onnx(estimator, x[:1])


def as_array(output):
    if isinstance(output, list):
        return np.float32([[row[label] for label in sorted(row)] for row in output])
    return output


def check_export(estimator, x, proto):
    data = proto.SerializeToString()
    outputs = [as_array(y) for y in ferrule.Session(data, intra_threads=1).run({"X": x}).values()]
    for actual, expected in zip(outputs, run_ort(data, {"X": x}), strict=True):
        assert_same(actual, as_array(expected))
    if is_classifier(estimator):
        np.testing.assert_array_equal(outputs[0], estimator.predict(x))
    else:
        np.testing.assert_allclose(outputs[0].ravel(), estimator.predict(x), atol=1e-4)
    if hasattr(estimator, "predict_proba"):
        np.testing.assert_allclose(outputs[1], estimator.predict_proba(x), atol=1e-4)

    threaded = ferrule.Session(data, intra_threads=3)
    for rows in [len(x), 13, 1]:
        for actual, expected in zip(threaded.run({"X": x[:rows]}).values(), outputs, strict=True):
            np.testing.assert_array_equal(as_array(actual), expected[:rows])


COLUMNS = ColumnTransformer(
    [
        ("real", make_pipeline(SimpleImputer(), preprocessing.StandardScaler()), [0, 1, 2]),
        ("unit", preprocessing.Normalizer(), [3, 4]),
        ("category", preprocessing.OneHotEncoder(), [5]),
    ]
)
BOOSTING = {"n_estimators": 10, "n_jobs": 1}
# Each with whether it takes missing values.
CLASSIFIERS = [
    (ensemble.RandomForestClassifier(11, random_state=0), False),
    (ensemble.GradientBoostingClassifier(n_estimators=10, random_state=0), False),
    (svm.SVC(probability=True, random_state=0), False),
    (make_pipeline(COLUMNS, linear_model.LogisticRegression()), True),
    (xgboost.XGBClassifier(**BOOSTING), True),
    (lightgbm.LGBMClassifier(verbose=-1, **BOOSTING), True),
]
REGRESSORS = [
    (ensemble.ExtraTreesRegressor(10, random_state=0), False),
    (linear_model.Ridge(), False),
    (svm.SVR(), False),
    (xgboost.XGBRegressor(**BOOSTING), True),
]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("bounds", [[0], [-0.5, 0.5]])
@pytest.mark.parametrize(("estimator", "missing"), CLASSIFIERS)
def test_classifiers(estimator, missing, bounds):
    x, y = table(0, missing)
    estimator = clone(estimator).fit(x, np.digitize(y, bounds))
    check_export(estimator, table(1, missing)[0], export(estimator, x))


@pytest.mark.parametrize(("estimator", "missing"), REGRESSORS)
def test_regressors(estimator, missing):
    x, y = table(0, missing)
    estimator = clone(estimator).fit(x, y)
    check_export(estimator, table(1, missing)[0], export(estimator, x))


def test_lightgbm_categories():
    x, y = table(0, True)
    estimator = lightgbm.LGBMRegressor(verbose=-1, min_data_per_group=5, **BOOSTING)
    estimator.fit(x, y, categorical_feature=[5])
    check_export(estimator, table(1, True)[0], export(estimator, x))


def test_text_features_and_a_forest():
    words = ["Good", "bad", "film", "plot", "not", "very", "dull", "great,", "actor", "the"]
    texts = np.array(
        [" ".join(np.random.default_rng(n).choice(words, 2 + n % 9)) for n in range(200)], object
    )
    labels = ["liked" if "Good" in text or "great" in text else "disliked" for text in texts]
    forest = ensemble.RandomForestClassifier(11, random_state=0)
    pipeline = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), forest).fit(texts[:100], labels[:100])
    # ONNX Runtime needs a locale that is installed.
    proto = skl2onnx.to_onnx(pipeline, texts[:1], options={TfidfVectorizer: {"locale": "C"}})
    check_export(pipeline, texts[100:], proto)
