# For --editing_method easyedit:GRACE. These are EasyEdit's values for GPT-2 XL, with the layer
# at the same relative depth. Its loader requires each of these keys.
alg_name: GRACE
model_name: openai-community/gpt2
device: 0
inner_params: ["transformer.h[8].mlp.c_fc.weight"]
edit_lr: 1.0
n_iter: 200
eps: 1.0
dist_fn: euc
val_init: cold
val_train: sgd
val_reg: None
reg: early_stop
replacement: replace_last
eps_expand: coverage
num_pert: 8
dropout: 0.0
