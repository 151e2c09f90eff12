# DISCO's main table, and each weight editor with DISCO's rule on top. Its report has the
# analyses: divergence and Δ against OE, the probabilities of gold and outdated tokens, and the
# effect of tokens that the old and the new answer share.
# On Llama-2-7b and zsRE, the paper has a portability F1 of 63.87 for DISCO, 50.88 for IKE and 35.21
# for FT. DISCO against IKE has an OE of 5.78 and 8.23, a TE of 6.09 and 17.64, and a locality of
# 62.64 and 56.27. DISCO's reliability is 99.02.
grid:
  model: [EleutherAI/gpt-j-6b, meta-llama/Llama-2-7b-hf]
  data:
    zsre: {data_file: zsre, train_file: zsre-train}
    counterfact: {data_file: counterfact, train_file: counterfact-train}
  method:
    FT: {editing_method: FT}
    FT+DISCO: {editing_method: FT, decoder: disco}
    ROME: {editing_method: ROME}
    ROME+DISCO: {editing_method: ROME, decoder: disco}
    MEMIT: {editing_method: MEMIT}
    MEMIT+DISCO: {editing_method: MEMIT, decoder: disco}
    IKE: {editing_method: IKE}
    DISCO: {editing_method: DISCO}
