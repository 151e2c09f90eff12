# Six editors on QAEdit, each with its own file's settings, and scored on the answers that it writes.
# All but DISCO hold every edit at once, and are not told which one a question tests. DISCO is given
# each record's edit, also for the unrelated questions; behind a gate, it is the memory.
settings:
  data_file: qaedit
  protocol: generate
  offset: 500
  ds_size: 100
  sequential: true
grid:
  method:
    DISCO: {hparams_dir: hparams/DISCO/gpt2.yaml, sequential: false}
    memory: {hparams_dir: hparams/DISCO/gpt2.yaml, recipe: reasoning}
    Distill: {hparams_dir: hparams/Distill/gpt2.yaml}
    FT: {hparams_dir: hparams/FT/gpt2.yaml}
    MEMIT: {hparams_dir: hparams/MEMIT/gpt2.yaml}
    AlphaEdit: {hparams_dir: hparams/AlphaEdit/gpt2.yaml}
