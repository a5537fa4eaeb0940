"""What a model declares, in ONNX Runtime's form."""

from dataclasses import dataclass

from ferrule._reports import ModelInfo, ValueInfo, ValueType
from ferrule.ort._types import type_string


class NodeArg:
    """An input or output."""

    def __init__(self, info: ValueInfo) -> None:
        self._info = info

    @property
    def name(self) -> str:
        return self._info.name

    @property
    def type(self) -> str:
        return type_string(self._info)

    @property
    def shape(self) -> list[int | str | None]:
        """Empty for a scalar, and also for an unknown rank, a sequence and a map."""
        shown: ValueType | None = self._info.item if self._info.kind == "optional" else self._info
        return list(shown.shape or ()) if shown else []

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"


@dataclass
class ModelMetadata:
    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


def metadata_of(info: ModelInfo) -> ModelMetadata:
    return ModelMetadata(
        info.producer_name,
        info.graph_name,
        info.graph_description,
        info.domain,
        info.description,
        info.model_version,
        info.metadata,
    )
