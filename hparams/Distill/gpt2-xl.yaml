# It has not been run at size.
alg_name: Distill
model_name: openai-community/gpt2-xl
rewrite_module_tmp: "transformer.h.{}.mlp"
