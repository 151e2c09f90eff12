alg_name: Distill
model_name: openai-community/gpt2
layers: [3, 4, 5, 6]
rewrite_module_tmp: "transformer.h.{}.mlp.c_proj"
questions: 0  # few of its own questions pass the gate
