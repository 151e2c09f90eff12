# It has not been run at size.
alg_name: Distill
model_name: EleutherAI/gpt-j-6b
rewrite_module_tmp: "transformer.h.{}.mlp"
