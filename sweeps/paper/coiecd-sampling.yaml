# Three ways to sample, on top of each decoder.
# On LLaMA2-13B, the paper's COIECD gains 4.52 points of EM under top-k, 2.39 under nucleus and 2.42
# under typical sampling.
command: qa
settings:
  model: meta-llama/Llama-2-13b-hf
  data_file: nq
grid:
  sampling:
    top-k: {top_k: 50}
    nucleus: {top_p: 0.9}
    typical: {typical_p: 0.9}
  decoder: [regular, coiecd]
