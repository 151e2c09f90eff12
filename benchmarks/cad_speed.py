"""Batched CAD against transformers' `guidance_scale`, in float32 and in one run.

python benchmarks/cad_speed.py --model openai-community/gpt2 --ds_size 48
"""

import argparse

import torch
from plain import Plain, timed

from disco_edit.datasets import read_questions
from disco_edit.decoding import Pair, get_rule
from disco_edit.decoding.engine import Engine
from disco_edit.decoding.loading import load_model
from disco_edit.methods.context import Prompter

ALPHA = 1.0


def guided(plain: Plain, pair: Pair, limit: int) -> str:
    informed, negative = plain.prompts(pair)
    ids = torch.tensor([negative], device=plain.model.device)
    return plain.generate(informed, limit, negative_prompt_ids=ids, guidance_scale=1 + ALPHA)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai-community/gpt2", help="a decoder-only model")
    parser.add_argument("--data_file", default="nq")
    parser.add_argument("--offset", type=int, default=500)
    parser.add_argument("--ds_size", type=int, default=48)
    parser.add_argument("--max_new_tokens", type=int, default=32)
    flags = parser.parse_args()

    engine, plain, limit = (
        Engine(*load_model(flags.model)),
        Plain(flags.model),
        flags.max_new_tokens,
    )
    prompter, rule = Prompter(engine, limit), get_rule("cad", alpha=ALPHA)
    questions = read_questions(flags.data_file)[flags.offset :][: flags.ds_size]
    pairs = [Pair(one.informed, one.plain, rule) for one in map(prompter.prompts, questions)]
    ours, our_time = timed(lambda: [o.answer.text for o in engine.generate(pairs, limit)])
    theirs, their_time = timed(lambda: [guided(plain, pair, limit) for pair in pairs])
    print(f"{flags.model}, {torch.get_num_threads()} thread(s), N = {len(pairs)}")
    print(f"guidance_scale  {len(pairs) / their_time:.2f} questions/s")
    print(f"batched CAD     {len(pairs) / our_time:.2f} questions/s")
    print(f"ratio           {their_time / our_time:.2f}")
    print(f"same answers    {sum(a == b for a, b in zip(ours, theirs, strict=True))}")


if __name__ == "__main__":
    main()
