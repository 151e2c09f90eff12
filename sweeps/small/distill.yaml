# What each part of Distill adds, on 60 held-out zsRE records of distinct subjects.
settings:
  hparams_dir: hparams/Distill/gpt2.yaml
  data_file: zsre
  offset: 500
  ds_size: 60
  distinct_subjects: true
  eval_at: [60]
  success: false
grid:
  parts:
    all: {}
    no-teacher: {teacher: false}
    plain-fine-tuning: {teacher: false, kl_factor: 0, whiten: false}
