alg_name: Distill
model_name: openai-community/gpt2-xl
layers: [13, 17, 21, 25]
rewrite_module_tmp: "transformer.h.{}.mlp.c_proj"
questions: 6
