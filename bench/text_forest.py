"""A scikit-learn pipeline of text features and a random forest, trained on made-up messages."""

from pathlib import Path

import numpy as np

from bench import cache, inputs


def train(path: Path) -> None:
    # These take seconds to import, and are needed only until the model is cached.
    from skl2onnx import to_onnx
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline

    texts, topics = inputs.messages_with_topics(seed=100, count=2000)
    pipeline = make_pipeline(
        TfidfVectorizer(ngram_range=(1, 2), max_features=2000),
        RandomForestClassifier(n_estimators=100, max_depth=16, random_state=0),
    ).fit(texts, topics)
    options = {TfidfVectorizer: {"locale": "C"}, RandomForestClassifier: {"zipmap": False}}
    with cache.writing(path) as file:
        file.write_bytes(to_onnx(pipeline, np.array([[texts[0]]]), options=options).SerializeToString())
