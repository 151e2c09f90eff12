alg_name: Distill
model_name: openai-community/gpt2
rewrite_module_tmp: "transformer.h.{}.mlp"
questions: 0  # few of its own questions pass the gate
