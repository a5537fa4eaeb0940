"""Chats with SmolLM2-135M-Instruct, which `python -m bench.models smollm2_q4` converts to ONNX."""

import argparse
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import ferrule

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
MODEL = CACHE / "ferrule" / "models" / "smollm2_q4.onnx"
SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"


def typed_messages() -> Iterator[str]:
    try:
        while True:
            if message := input("> ").strip():
                yield message
    except (EOFError, KeyboardInterrupt):
        print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("messages", nargs="*", help="what you say, turn by turn; without any, it asks")
    parser.add_argument("--model", type=Path, default=MODEL, help="the file of another export of that model")
    parser.add_argument("--tokenizer", default=REPOSITORY, help="its repository on the Hugging Face Hub")
    parser.add_argument("--temperature", type=float, default=0.2, help="0 takes the likeliest tokens")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--max-new-tokens", type=int, default=256, help="the longest answer")
    args = parser.parse_args()
    if not args.model.exists():
        raise SystemExit(
            f"error: {args.model} is no file. Make the default one with: python -m bench.models smollm2_q4"
        )

    tokenizer = Tokenizer.from_file(hf_hub_download(args.tokenizer, "tokenizer.json")).compile()
    session = ferrule.Session(args.model, intra_threads=0)
    # With it, each turn computes only what the conversation has gained.
    cache = ferrule.KeyValueCache(session)
    conversation = list(tokenizer.encode(f"<|im_start|>system\n{SYSTEM}").ids)

    for message in args.messages or typed_messages():
        turn = f"<|im_end|>\n<|im_start|>user\n{message}<|im_end|>\n<|im_start|>assistant\n"
        conversation += tokenizer.encode(turn).ids
        text = tokenizer.decode_stream()
        times = []
        for token in ferrule.generate(
            session,
            conversation,
            max_new_tokens=args.max_new_tokens,
            stop_tokens=tokenizer.encode("<|im_end|>").ids,
            temperature=args.temperature,
            top_p=0.9,
            seed=args.seed,
            cache=cache,
        ):
            times.append(time.perf_counter())
            conversation.append(token)
            print(text.step(token) or "", end="", flush=True)
        print(flush=True)
        if len(times) > 1:
            print(f"[{(len(times) - 1) / (times[-1] - times[0]):.0f} tokens a second]", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except ferrule.Error as error:
        raise SystemExit(f"error: {error}") from None
