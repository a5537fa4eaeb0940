"""Finds each sentence's nearest neighbour with all-MiniLM-L6-v2, downloaded from the Hugging Face Hub."""

import argparse
import os

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import CompiledTokenizer, Padding, Tokenizer

import ferrule

REPOSITORY = "Xenova/all-MiniLM-L6-v2"

# One session takes all of these, although they differ in size and length.
BATCHES = [
    ["The cat is asleep on the sofa."],
    [
        "Knead the dough for ten minutes, then leave it somewhere warm until it has doubled in size.",
        "My train was late again.",
        "The compiler rejects this function because a variable is used before it is declared.",
        "Heavy rain is expected tonight.",
    ],
    ["How do I bake bread?", "A kitten naps on the couch."],
    [
        "Rail passengers faced long delays this morning after a signal failed outside the main station, "
        "and several services to the coast were cancelled altogether.",
        "Why won't my code build?",
        "The forecast says that a storm will arrive this evening.",
    ],
]


def tokenize(tokenizer: CompiledTokenizer, sentences: list[str]) -> dict[str, NDArray[np.int64]]:
    encodings = tokenizer.encode_batch(sentences, padding=Padding())
    return {
        "input_ids": np.array([encoding.ids for encoding in encodings], np.int64),
        "attention_mask": np.array([encoding.attention_mask for encoding in encodings], np.int64),
        "token_type_ids": np.array([encoding.type_ids for encoding in encodings], np.int64),
    }


def mean_pool(states: NDArray[np.float32], mask: NDArray[np.int64]) -> NDArray[np.float32]:
    """One vector of length 1 for each sentence, so that a dot product is a cosine."""
    mean = states.mean(axis=1, where=mask[:, :, None] == 1)
    return np.asarray(mean / np.linalg.norm(mean, axis=1, keepdims=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compare", action="store_true", help="also print the error against ONNX Runtime")
    args = parser.parse_args()

    model = hf_hub_download(REPOSITORY, "onnx/model.onnx")
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
    session = ferrule.Session(model, intra_threads=0)

    batches = [tokenize(tokenizer, sentences) for sentences in BATCHES]
    states = [session.run(batch)["last_hidden_state"] for batch in batches]
    vectors = np.concatenate(
        [mean_pool(s, b["attention_mask"]) for s, b in zip(states, batches, strict=True)]
    )

    sentences = [sentence for batch in BATCHES for sentence in batch]
    similarities = vectors @ vectors.T
    np.fill_diagonal(similarities, -1)
    for sentence, row in zip(sentences, similarities, strict=True):
        print(f"{sentence}\n    {row.max():.2f}  {sentences[row.argmax()]}")

    if args.compare:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        peer = onnxruntime.InferenceSession(model)
        print("\nrelative L2 error against ONNX Runtime:")
        for batch, actual in zip(batches, states, strict=True):
            expected = peer.run(None, batch)[0]
            difference = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
            print(f"    batch of {actual.shape[0]}, {actual.shape[1]:2} tokens: {difference:.1e}")


if __name__ == "__main__":
    main()
