"""The methods as their papers state them: one prompt at a time, with no cache and no padding."""

import torch


@torch.no_grad()
def next_probabilities(model, prompt, answer):
    if model.config.is_encoder_decoder:
        written = [model.config.decoder_start_token_id, *answer]
        output = model(input_ids=torch.tensor([prompt]), decoder_input_ids=torch.tensor([written]))
    else:
        large_head = (
            model.config.get_text_config().vocab_size > 10_000
        )  # it would be most of the work
        last = {"logits_to_keep": 1} if large_head else {}
        output = model(input_ids=torch.tensor([[*prompt, *answer]]), use_cache=False, **last)
    return output.logits[0, -1].double().softmax(-1)


def decode(choose, tokenizer, limit, with_ending=False):
    """The tokens that `choose(answer so far)` picks, up to a newline or the end token."""
    answer = []
    while len(answer) < limit:
        token = int(choose(answer))
        text = tokenizer.decode([token])
        if token == tokenizer.eos_token_id or "\n" in text:
            holds_text = "\n" in text and text.split("\n")[0].strip()
            return [*answer, token] if holds_text or with_ending else answer
        answer.append(token)
    return answer


def disco_scores(p_edited, p_original, clamped, alpha=1.0):
    delta = p_edited - p_original
    for token in clamped:
        delta[token] = min(0, delta[token])
    return p_edited + alpha * delta


def coiecd_scores(p1, p2, alpha=1.0, lam=0.25):
    """Eq. 5-12, on probabilities in float64."""
    information, entropy = -p2.log(), -(p1 * p1.log()).sum()
    p_delta = (information - entropy).softmax(-1)
    upper, lower = lam * p_delta.max(), p_delta.min() / lam
    if (p_delta < lower).sum() <= 1:
        lower = 0
    within = (lower <= p_delta) & (p_delta <= upper)
    g = p2.log() - p1.log()
    return torch.where(within, p1.log() + alpha * g, p2.log() + alpha * g)
