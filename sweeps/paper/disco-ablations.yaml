# DISCO without each clamp, and without the paraphrase.
# In the paper, OE rises by 0.81 without the outdated clamp, TE by 2.00 without the target clamp,
# and F1 falls by 0.69 without the paraphrase.
settings:
  model: meta-llama/Llama-2-7b-hf
  data_file: zsre
  train_file: zsre-train
grid:
  variant:
    full: {}
    no-outdated-clamp: {clamp_outdated: false}
    no-target-clamp: {clamp_target: false}
    no-clamps: {clamp_outdated: false, clamp_target: false}
    no-paraphrase: {paraphrase: false}
