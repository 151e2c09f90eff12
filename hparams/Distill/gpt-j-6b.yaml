# It has not been run at size.
alg_name: Distill
model_name: EleutherAI/gpt-j-6b
layers: [7, 10, 12, 15]
rewrite_module_tmp: "transformer.h.{}.mlp.fc_out"
