# The width of COIECD's bounds against the weight of its contrast.
# On LLaMA2-13B, the paper's EM is 47.42 at λ = 0.25 and α = 1. It falls by 10.93 at α = 0.5, and by
# 11.04 at α = 2.
command: qa
settings:
  model: meta-llama/Llama-2-13b-hf
  data_file: nq
grid:
  lam: [0.1, 0.25, 0.5, 1]
  alpha: [0.3, 0.5, 1, 2]
