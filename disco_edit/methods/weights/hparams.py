"""The weight methods' hyperparameters, under EasyEdit's keys. docs/weights.md describes them."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat
from pydantic.dataclasses import dataclass

from disco_edit.core.settings import Count
from disco_edit.methods.hparams import CONFIG, HyperParams


def _has_slot(template: str) -> str:
    if template.count("{}") != 1:
        raise ValueError("write {} once, in place of the layer's number")
    return template


Template = Annotated[str, AfterValidator(_has_slot)]


@dataclass(config=CONFIG, kw_only=True)
class WeightHyperParams(HyperParams):
    layers: Annotated[
        list[NonNegativeInt],
        Field(min_length=1),
        AfterValidator(lambda layers: sorted(set(layers))),
    ]
    rewrite_module_tmp: Template
    layer_module_tmp: Template
    batch_size: Count = 1
    kl_factor: NonNegativeFloat = 0.0625

    # Checked against the model, and otherwise unused.
    mlp_module_tmp: Template | None = None
    ln_f_module: str | None = None
    lm_head_module: str | None = None

    # Unused.
    attn_module_tmp: str | None = None
    max_length: Count = 40
    fp16: bool = False


@dataclass(config=CONFIG, kw_only=True)
class FTHyperParams(WeightHyperParams):
    alg_name: str = "FT"
    objective_optimization: Literal["prompt_last", "target_new"] = "target_new"
    num_steps: Count = 25
    lr: PositiveFloat = 5e-4
    weight_decay: NonNegativeFloat = 0.0
    norm_constraint: Literal[False] | Annotated[PositiveFloat, Field(lt=1)] = False


@dataclass(config=CONFIG, kw_only=True)
class SearchHyperParams(WeightHyperParams):
    fact_token: Literal["subject_last", "subject_first", "last"] = "subject_last"
    v_num_grad_steps: Count = 25
    v_lr: PositiveFloat = 0.5
    v_loss_layer: NonNegativeInt | None = None
    v_weight_decay: NonNegativeFloat = 1e-3
    clamp_norm_factor: PositiveFloat = 4.0

    mom2_adjustment: bool = True
    mom2_dataset: str = "wikipedia"
    mom2_n_samples: Count = 100_000

    # Unused.
    mom2_dtype: str = "float32"
    stats_dir: str | None = None


@dataclass(config=CONFIG, kw_only=True)
class ROMEHyperParams(SearchHyperParams):
    alg_name: str = "ROME"
    context_template_length_params: tuple[
        tuple[Annotated[int, Field(ge=2, le=100)], Annotated[int, Field(ge=0, le=100)]], ...
    ] = ((5, 10), (10, 10))

    # EasyEdit's R-ROME files may spell out the one form that we have.
    original_implementation: Literal[False] = False
    enable_prompt_keys: Literal[False] = False
    enable_random_prefix_keys: Literal[True] = True


@dataclass(config=CONFIG, kw_only=True)
class SpreadHyperParams(SearchHyperParams):
    mom2_update_weight: PositiveFloat = 15_000.0
    keep_weight: NonNegativeFloat = 0.0
    layer_selection: Literal["all"] = "all"


@dataclass(config=CONFIG, kw_only=True)
class MEMITHyperParams(SpreadHyperParams):
    alg_name: str = "MEMIT"


@dataclass(config=CONFIG, kw_only=True)
class AlphaEditHyperParams(SpreadHyperParams):
    alg_name: str = "AlphaEdit"
    nullspace_threshold: PositiveFloat = 2e-2
    L2: PositiveFloat = 10.0

    # Unused. EasyEdit keeps P there, as a pickle.
    P_loc: str | None = None


@dataclass(config=CONFIG, kw_only=True)
class DistillHyperParams(HyperParams):
    """docs/distill.md describes these keys."""

    alg_name: str = "Distill"
    layers: Annotated[list[NonNegativeInt], Field(min_length=1)] | None = None
    rewrite_module_tmp: Template | None = None
    rank: Annotated[int, Field(ge=1, le=1024)] = 32
    epochs: Annotated[int, Field(ge=1, le=10_000)] = 24
    min_steps: Annotated[int, Field(ge=1, le=10_000)] = 40
    lr: PositiveFloat = 6e-3
    kl_factor: NonNegativeFloat = 10.0
    batch_tokens: Annotated[int, Field(ge=16, le=8192)] = 256
    whiten: bool = True
    teacher: bool = True
    questions: Annotated[int, Field(ge=0, le=1000)] = 24
    anchors: Annotated[int, Field(ge=20)] = 1500

    # Read by EasyEdit's BaseEditor alone.
    max_length: Count = 1024
    batch_size: Count = 1
    fp16: bool = False
    evaluation_type: Literal["generate-text", "LLM-judge"] | None = None
    use_chat_template: bool = False
