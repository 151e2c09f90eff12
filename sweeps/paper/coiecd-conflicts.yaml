# Every decoder on conflicting and non-conflicting questions. The report plots the accuracy
# against the share of conflicts.
# On FLAN-T5-3B, the paper's COIECD gains 2.84 points of EM on NQ, 2.64 on SQuAD and 3.04 on
# Counterfacts. CAD loses 7.09 on NQ and 6.33 on Counterfacts.
command: qa
settings:
  model: meta-llama/Llama-2-13b-hf
grid:
  data:
    nq: {data_file: nq}
    squad: {data_file: squad}
    counterfacts: {data_file: nq, counterfacts: true}
    strategyqa: {data_file: strategyqa}
  decoder: [regular, closed-book, sc, cd, cad, adacad, coiecd]
