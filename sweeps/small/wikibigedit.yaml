# Distill and the memory with 1,000 held-out edits. To suit a CPU, Distill has half of its epochs.
settings:
  data_file: wikibigedit
  offset: 500
  ds_size: 1000
  distinct_subjects: true
  eval_at: [1000]
  success: false
grid:
  method:
    Distill: {hparams_dir: hparams/Distill/gpt2.yaml, epochs: 12}
    memory: {hparams_dir: hparams/DISCO/gpt2.yaml, recipe: reasoning}
