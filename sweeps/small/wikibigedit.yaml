# Distill with 1,000 held-out edits at once. It has half of its default epochs, to suit a CPU.
settings:
  hparams_dir: hparams/Distill/gpt2.yaml
  data_file: wikibigedit
  offset: 500
  ds_size: 1000
  distinct_subjects: true
  eval_at: [1000]
  success: false
grid:
  epochs: [12]
