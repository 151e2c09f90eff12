# It has not been run at size.
alg_name: Distill
model_name: openai-community/gpt2-xl
layers: [12, 17, 22, 27]
rewrite_module_tmp: "transformer.h.{}.mlp.c_proj"
