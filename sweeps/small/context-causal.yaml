# The context decoders on a causal base model, as in the papers of CAD and AdaCAD. A MemoTrap
# answer is the next word or two, so its limit is short.
command: qa
settings:
  model: HuggingFaceTB/SmolLM2-360M
  dtype: bfloat16
grid:
  data:
    memotrap: {data_file: memotrap, offset: 500, ds_size: 200, max_new_tokens: 4}
    nq-swap: {data_file: nq-swap, ds_size: 150}
  decoder: [regular, cd, cad, adacad, coiecd]
