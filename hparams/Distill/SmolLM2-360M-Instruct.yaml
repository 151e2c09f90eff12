alg_name: Distill
model_name: HuggingFaceTB/SmolLM2-360M-Instruct
rewrite_module_tmp: "model.layers.{}.mlp"
questions: 12
epochs: 32
kl_factor: 5
