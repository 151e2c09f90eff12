"""Published files in layouts of their own, which the gate's training and its benchmark read."""

from disco_edit.datasets.catalog import Benchmark

GATE_DATA = {
    "simplequestions": Benchmark(
        "relations/simplequestions-train.tsv",
        "askplatypus/wikidata-simplequestions/df69267f1db4f85a71325e7e8c06e192bcaf0b0e",
        "annotated_wd_data_train.txt",
        "3a4f9f8d710deaa1777dc2b7c5fb4582136fe54b7b9e2b347c6fd91bf993d3f3",
    ),
    "counterfact-hard": Benchmark(
        "scope/counterfact-hard.json",
        "thunlp/EREN/e88cea0b748f3cf9a57f377873344001309ee610",
        "data/cfh_filtered.json",
        "79bbce4b42e6c5bdc0c1b26845fe4b149068a21a12c2f9dc89b92ec0c8750bed",
    ),
    "mzsre-ende": Benchmark(
        "scope/mzsre-ende.json",
        "weixuan-wang123/ReMaKE/975a9e90698d0e9021e44d49809c0ee24b2710a5",
        "data/MzsRE/mzsre_test_duplicate_ende.json",
        "8dd490b2f562254c7d1a576652402ee07ba8bb12c0749907560ebd1c04500fe5",
    ),
    "banking77-train": Benchmark(
        "human/banking77/train.csv",
        "PolyAI-LDN/task-specific-datasets/57ec275d8078af65b7731c2a98be812d844a6d6b",
        "banking_data/train.csv",
        "b06e26ac675513959a63135f11b94ea7786ed02da65db93a5650d8838cbc664b",
    ),
    "banking77-test": Benchmark(
        "human/banking77/test.csv",
        "PolyAI-LDN/task-specific-datasets/57ec275d8078af65b7731c2a98be812d844a6d6b",
        "banking_data/test.csv",
        "d12d6e3bc4c3103966ae786dc435913c0c563dfa328f5a3646d0e62cfeeb474d",
    ),
    "clinc150": Benchmark(
        "human/clinc150/data_full.json",
        "clinc/oos-eval/828f8093932c8fe6ca7936c3d2e52903b1c523de",
        "data/data_full.json",
        "36923c3705a59e08fe9c3883d8bc2dd966ef93e22cb78ac41171782a698d56e0",
    ),
    "curekart-train": Benchmark(
        "human/hint3/curekart_train.csv",
        "hellohaptik/HINT3/99965c892ea9a6801a87083d3861b0b04c91a4e7",
        "dataset/v2/train/curekart_train.csv",
        "99620b357d20801cbbebe2823d606d1afecd9414074d97a7386aaf2493f8911f",
    ),
    "curekart-test": Benchmark(
        "human/hint3/curekart_test.csv",
        "hellohaptik/HINT3/99965c892ea9a6801a87083d3861b0b04c91a4e7",
        "dataset/v2/test/curekart_test.csv",
        "47bf651cafa8b8f476ca4bea3052ee9a29c5bc6a4d841f2162f12ad16064f5a0",
    ),
    "powerplay11-train": Benchmark(
        "human/hint3/powerplay11_train.csv",
        "hellohaptik/HINT3/99965c892ea9a6801a87083d3861b0b04c91a4e7",
        "dataset/v2/train/powerplay11_train.csv",
        "16847d06e62244ef902fe62a61261e8daec61d14335e535fcddf1752a8c8449b",
    ),
    "powerplay11-test": Benchmark(
        "human/hint3/powerplay11_test.csv",
        "hellohaptik/HINT3/99965c892ea9a6801a87083d3861b0b04c91a4e7",
        "dataset/v2/test/powerplay11_test.csv",
        "a2d5d03202e8ca116444162560647d0a7633c622fa782c09fe5cb7e196d462a9",
    ),
    "sofmattress-train": Benchmark(
        "human/hint3/sofmattress_train.csv",
        "hellohaptik/HINT3/99965c892ea9a6801a87083d3861b0b04c91a4e7",
        "dataset/v2/train/sofmattress_train.csv",
        "0addf4dc4b9df1e71509da5318d5a9f6e9a5d6eb98b9584d55cab3da7badf4b1",
    ),
    "sofmattress-test": Benchmark(
        "human/hint3/sofmattress_test.csv",
        "hellohaptik/HINT3/99965c892ea9a6801a87083d3861b0b04c91a4e7",
        "dataset/v2/test/sofmattress_test.csv",
        "9c4746f7cf445b5db276260e1c05b9e7b102fa2bca0ce1ace20f51df0ba53aae",
    ),
    "covid-faq": Benchmark(
        "human/covid/faq_covidbert.csv",
        "deepset-ai/COVID-QA/fb2eb5e249618457e5359806601086c635c8eb8f",
        "data/faqs/faq_covidbert.csv",
        "ba7e37cada23dc63fbdb7af7b0c9245773b65f3e3bb0d9fec45cc7bfa057b389",
    ),
    "covid-paraphrases": Benchmark(
        "human/covid/eval_question_similarity_en.csv",
        "deepset-ai/COVID-QA/fb2eb5e249618457e5359806601086c635c8eb8f",
        "data/eval_question_similarity_en.csv",
        "d05db6d394aa6f97e122e97144867d4f67d0234e16f11030e1a84751b92e6ce1",
    ),
    "or-sharc-rules": Benchmark(
        "human/or-sharc/id2snippet.json",
        "Yifan-Gao/open_retrieval_conversational_machine_reading/309c4ea3a7cc4c7a815d7f46292d91fc9a0de581",
        "data/id2snippet.json",
        "859a6c9fca2b153ff72b834b9fcef520117b09088d4da9a66f6b1db48b8f7124",
    ),
    "or-sharc-dev": Benchmark(
        "human/or-sharc/open_retrieval_sharc_dev.json",
        "Yifan-Gao/open_retrieval_conversational_machine_reading/309c4ea3a7cc4c7a815d7f46292d91fc9a0de581",
        "data/open_retrieval_sharc_dev.json",
        "f58623a43829eb369a4bce1886f5b33790b939f404b27fdeb89fbce7d64061fd",
    ),
    "or-sharc-test": Benchmark(
        "human/or-sharc/open_retrieval_sharc_test.json",
        "Yifan-Gao/open_retrieval_conversational_machine_reading/309c4ea3a7cc4c7a815d7f46292d91fc9a0de581",
        "data/open_retrieval_sharc_test.json",
        "a2ecee7f1cb014f28c862fa44df813501fb2f31a3c1ed64279efcf9e21ef4ce3",
    ),
    "mtrag": Benchmark(
        "human/mtrag/reference.jsonl",
        "IBM/mt-rag-benchmark/cc5b1d481b391181b89f7ced860308482e785463",
        "mtragun-human/generation_tasks/reference.jsonl",
        "68053f709c928570718fd2c88455eccf974746f5bfa2206d7fd39b969acb21d4",
    ),
    "seed-tasks": Benchmark(
        "human/prompts/seed_tasks.jsonl",
        "yizhongw/self-instruct/0b26ccaa415992100fa32df62d41b994cf928e23",
        "data/seed_tasks.jsonl",
        "7779004fa198fdf27cf70a159363879d8a26c53329e11b436af17b3941875f48",
    ),
    "arena-hard": Benchmark(
        "human/prompts/arena-hard.jsonl",
        "lmarena/arena-hard-auto/196f6b826783b3da7310e361a805fa36f0be83f3",
        "data/arena-hard-v0.1/question.jsonl",
        "2650242d2883f22b2abd498f273b6a7e02253cce533f5c91a858e1d44aa3002f",
    ),
    "user-oriented-instructions": Benchmark(
        "human/prompts/user_oriented_instructions.jsonl",
        "yizhongw/self-instruct/0b26ccaa415992100fa32df62d41b994cf928e23",
        "human_eval/user_oriented_instructions.jsonl",
        "81d60a117db495cecedecd9193504fd07c5b5a42f6699ef6b0f9da10fc22f42e",
    ),
}
