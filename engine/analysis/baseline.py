"""The specifications of the families that use values at entry alone."""

from typing import Literal

from pydantic import Field

from engine.analysis.model import ClassSpec, ModelSpec


class BaselineSpec(ModelSpec):
    inference: Literal["likelihood"] = "likelihood"


class CoxSpec(BaselineSpec):
    family: Literal["cox"] = "cox"


class FineGraySpec(BaselineSpec):
    family: Literal["fine-gray"] = "fine-gray"


class ForestSpec(BaselineSpec):
    family: Literal["forest"] = "forest"
    trees: int = Field(default=500, ge=1, le=5000)
    min_leaf: int = Field(default=15, ge=1)


class NeuralSpec(BaselineSpec):
    family: Literal["neural"] = "neural"


class LdaSpec(ClassSpec):
    family: Literal["lda"] = "lda"
    inference: Literal["likelihood"] = "likelihood"
