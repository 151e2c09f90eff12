# It has not been run at size.
alg_name: Distill
model_name: meta-llama/Llama-3.1-8B
rewrite_module_tmp: "model.layers.{}.mlp"
