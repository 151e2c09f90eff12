# It has not been run at size.
alg_name: Distill
model_name: meta-llama/Llama-3.1-8B
layers: [8, 11, 15, 18]
rewrite_module_tmp: "model.layers.{}.mlp.down_proj"
