"""Operators on strings, TfIdfVectorizer and Tokenizer."""

import numpy as np
import pytest

from attribute_nodes import agree, refused, strings

TEXTS = strings(["one two,  three", ""], ["naïve café;x", "a"])
TOKENIZER = {"domain": "com.microsoft", "pad_value": "#", "mark": 0, "mincharnum": 1}
NGRAMS = {"domain": "", "ngram_counts": [0, 2, 6], "ngram_indexes": [4, 0, 6, 1, 2], "max_gram_length": 3}
NGRAMS |= {"mode": "TF", "min_gram_length": 1, "max_skip_count": 0}
POOL = [0, 2, 0, 1, 2, 2, 0, 1, 2]


def test_concat_and_match():
    suffixes = strings(["!"], ["?"])
    agree("StringConcat", TEXTS, suffixes, domain="", expected=[TEXTS + suffixes])
    agree("RegexFullMatch", TEXTS, domain="", pattern=r"\pL+ .*|")


def test_split():
    words = [strings(["a", "b  c"], ["", ""]), np.int64([2, 0])]
    agree("StringSplit", strings(" a\tb  c ", " "), domain="", outputs=2, maxsplit=1, expected=words)
    agree("StringSplit", strings("a--b----", "-"), domain="", outputs=2, delimiter="--")
    agree("StringSplit", strings(), domain="", outputs=2)


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"case_change_action": "UPPER"}, ["ÉTÉ", "IßI"]),
        ({"case_change_action": "LOWER", "locale": "tr_TR.UTF-8"}, ["été", "\u0131ßi"]),
        ({"stopwords": ["éTÉ"]}, ["Ißi"]),
        ({"stopwords": ["éTÉ", "Ißi"], "is_case_sensitive": 1}, ["Été"]),
        ({"stopwords": ["été", "ißi"]}, [""]),
    ],
)
def test_normalizer(attributes, expected):
    agree("StringNormalizer", strings(["Été", "Ißi"]), domain="", expected=[strings(expected)], **attributes)


@pytest.mark.parametrize(
    "attributes",
    [
        {"tokenexp": "[a-z]+", "mincharnum": 2},
        {"tokenexp": r"o|one|\pL*", "mark": 1},
        {"tokenexp": "z", "mark": 1},
        {"tokenexp": "."},
        {"separators": [""], "mark": 1},
        {"separators": [" +", "[,;]"], "mincharnum": 3},
    ],
)
def test_tokenizer(attributes):
    agree("Tokenizer", TEXTS, **(TOKENIZER | attributes))


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize(("shortest", "skips"), [(1, 0), (1, 2), (2, 50)])
def test_ngrams(mode, shortest, skips):
    x = np.random.default_rng(0).integers(0, 4, (3, 30))
    given = NGRAMS | {"mode": mode, "min_gram_length": shortest, "max_skip_count": skips}
    given["weights"] = [0.5, 2.0, 3.0, 4.0, 5.0]
    for items in [x, x[0].astype(np.int32), x[:, :0]]:
        agree("TfIdfVectorizer", items, pool_int64s=POOL, **given)
    agree("TfIdfVectorizer", x.astype(str).astype(object), pool_strings=[str(n) for n in POOL], **given)


def test_refusals():
    refused("is not valid RE2", "RegexFullMatch", TEXTS, domain="", pattern="(")
    refused("[C] or [1,C]", "StringNormalizer", TEXTS, domain="")
    refused("either 'separators' or 'tokenexp'", "Tokenizer", TEXTS, **TOKENIZER)
    refused("must be int32 or int64", "TfIdfVectorizer", TEXTS, pool_int64s=POOL, **NGRAMS)
    refused("2 items for its 3-grams", "TfIdfVectorizer", np.int64([1]), pool_int64s=POOL[:-1], **NGRAMS)
