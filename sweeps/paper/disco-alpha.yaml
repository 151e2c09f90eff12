# The weight of Δ. At 0, the edited stream decides alone.
# From α = 0.1 to 1, the paper's F1 goes from 63.65 to 63.87, OE from 6.63 to 5.78, and locality
# from 70.07 to 62.72. Its rule lowers the outdated tokens' score from 54.14 to 30.07.
settings:
  model: meta-llama/Llama-2-7b-hf
  data_file: zsre
  train_file: zsre-train
grid:
  alpha: [0, 0.1, 0.3, 0.5, 1, 1.5, 2]
