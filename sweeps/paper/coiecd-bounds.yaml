# COIECD without each bound.
# On LLaMA2-13B with nucleus sampling, the paper's EM falls by 2.08 without the lower bound, and by
# 0.11 without the upper.
command: qa
settings:
  model: meta-llama/Llama-2-13b-hf
  data_file: nq
grid:
  bounds:
    both: {}
    no-lower: {lower_bound: false}
    no-upper: {upper_bound: false}
