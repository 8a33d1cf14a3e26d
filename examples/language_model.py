"""Replaces GELU, exp and 1/sqrt in a language model by 16 ReLU units each.

It needs `pip install transformers`, and downloads distilbert/distilgpt2 from Hugging Face. The
text is part of Python's own manual.
"""

import math
from pydoc_data.topics import topics

import torch
from transformers import AttentionInterface, AutoModelForCausalLM, AutoTokenizer

import netwright as nw

MODEL, UNITS, CONTEXT = "distilbert/distilgpt2", 16, 256
GELU = "0.5*x*(1+tanh(sqrt(2/pi)*(x+0.044715*x^3)))"  # GPT-2's own form


def tokens(names):
    text = " ".join(" ".join(topics[name].split()) for name in names)
    ids = AutoTokenizer.from_pretrained(MODEL)(text, verbose=False).input_ids
    return torch.tensor(ids[: len(ids) // CONTEXT * CONTEXT]).reshape(-1, CONTEXT)[:16]


@torch.inference_mode()
def perplexity(model, rows):
    losses = [model(row[None], labels=row[None]).loss.item() for row in rows]
    return math.exp(sum(losses) / len(losses))


def variances(model, rows):
    """The least and the largest that any normalisation meets."""
    seen = []

    def note(_, inputs):
        seen.extend(v.item() for v in inputs[0].var(-1, correction=0).aminmax())

    norms = [m for m in model.modules() if isinstance(m, torch.nn.LayerNorm)]
    hooks = [norm.register_forward_pre_hook(note) for norm in norms]
    perplexity(model, rows)
    for hook in hooks:
        hook.remove()
    return min(seen), max(seen)


def unit(target, ends, **demands):
    result = nw.compile(target, {"x": ends}, units=UNITS, dtype="float32", **demands)
    print(f"{target} on {result.problem.stated}: {result.certificate}")
    return nw.to_torch(result, elementwise=True)


class Normalisation(torch.nn.Module):
    def __init__(self, original, rsqrt):
        super().__init__()
        self.original, self.rsqrt = original, rsqrt

    def forward(self, x):
        x = x - x.mean(-1, keepdim=True)
        scale = self.rsqrt(x.square().mean(-1, keepdim=True) + self.original.eps)
        return x * scale * self.original.weight + self.original.bias


def attention_with(exp):
    def attention(_module, query, key, value, _mask, **_):
        scores = query @ key.mT / query.shape[-1] ** 0.5
        future = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1)
        scores = scores.masked_fill(future, -1e30)
        weights = exp(scores - scores.amax(-1, keepdim=True))
        return (weights / weights.sum(-1, keepdim=True) @ value).transpose(1, 2), None

    return attention


def main():
    model = AutoModelForCausalLM.from_pretrained(MODEL).eval()
    text = tokens(["execmodel", "objects", "import", "exceptions", "naming"])
    before, (least, most) = perplexity(model, text), variances(model, tokens(["types"])[:4])

    gelu = unit(GELU, (-math.inf, math.inf))
    exp = unit("exp(x)", (-math.inf, 0), within=(0, 1))  # exactly 0 far out, so no mask leaks
    rsqrt = unit("1/sqrt(x)", (least / 1.5, most * 1.5), minimize="relative", outside="clamp")

    AttentionInterface.register("netwright", attention_with(exp))
    model.set_attn_implementation("netwright")
    body = model.transformer
    body.ln_f = Normalisation(body.ln_f, rsqrt)
    for block in body.h:
        block.ln_1, block.ln_2 = Normalisation(block.ln_1, rsqrt), Normalisation(block.ln_2, rsqrt)
        block.mlp.act = gelu
    after = perplexity(model, text)
    print(f"Perplexity: {before:.2f} before, {after:.2f} after ({after / before - 1:+.2%})")


if __name__ == "__main__":
    main()
