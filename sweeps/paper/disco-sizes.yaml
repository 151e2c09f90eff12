# The rule's gain over the edited stream alone, as the model grows.
# The paper's F1 is 42.05 on GPT-J, 63.87 on Llama-2-7b and 66.85 on Llama-2-13b.
settings:
  data_file: zsre
  train_file: zsre-train
  dtype: bfloat16
grid:
  size:
    gpt2-xl: {model: openai-community/gpt2-xl}
    gpt-j: {model: EleutherAI/gpt-j-6b}
    llama-2-7b: {model: meta-llama/Llama-2-7b-hf}
    llama-2-13b: {model: meta-llama/Llama-2-13b-hf}
  decoder: [regular, disco]
