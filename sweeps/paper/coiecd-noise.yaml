# Retrieved passages in the place of the gold one, which may not be among them.
# On LLaMA2-13B, the paper's COIECD gains 0.04 points of EM, and CAD loses 0.57.
command: qa
settings:
  model: meta-llama/Llama-2-13b-hf
  data_file: nq
grid:
  retrieve: [1, 3]
  decoder: [regular, cad, coiecd]
