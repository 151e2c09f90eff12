# It has not been run at size.
alg_name: Distill
model_name: Qwen/Qwen2.5-7B
rewrite_module_tmp: "model.layers.{}.mlp"
