# It has not been run at size.
alg_name: Distill
model_name: Qwen/Qwen2.5-7B
layers: [7, 10, 12, 15]
rewrite_module_tmp: "model.layers.{}.mlp.down_proj"
