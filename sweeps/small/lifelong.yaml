# Six editors, each holding 10, 100 and then 300 edits of distinct subjects, under both protocols.
# GRACE needs EasyEdit's current source. For one part, add --set method=NAME or --set protocol=NAME.
settings:
  data_file: zsre
  offset: 500
  ds_size: 300
  distinct_subjects: true
  eval_at: [10, 100, 300]
  success: false
grid:
  protocol: [generate, paper]
  method:
    FT: {hparams_dir: hparams/FT/gpt2.yaml}
    ROME: {hparams_dir: hparams/ROME/gpt2.yaml}
    MEMIT: {hparams_dir: hparams/MEMIT/gpt2.yaml}
    AlphaEdit: {hparams_dir: hparams/AlphaEdit/gpt2.yaml}
    GRACE: {editing_method: "easyedit:GRACE", hparams_dir: hparams/EasyEdit/GRACE-gpt2.yaml}
    memory: {hparams_dir: hparams/DISCO/gpt2.yaml, recipe: reasoning}
