"""`anymass.export`: a model as a file for another runtime, checked in that runtime."""

from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from anymass.atomic_write import stage_exclusive_output
from anymass.errors import InputError, require_extra
from anymass.report.summary import Summarizable, Summary
from anymass.workflows.outputs import OutputPath, resolve_output_file

if TYPE_CHECKING:
    from anymass.model.model import Model


@dataclass(frozen=True)
class ExportFormat:
    """A file format, the libraries that it needs, and its functions in `anymass.exporters`.

    `options` are keyword arguments of both functions.
    """

    suffix: str
    libraries: tuple[str, ...]
    module: str
    writer: str
    checker: str
    options: dict[str, bool] = field(default_factory=dict)


_ONNX = ".onnx", ("onnx", "onnxruntime"), "onnx", "write_onnx", "check_onnx"
EXPORT_FORMATS = {
    "onnx": ExportFormat(*_ONNX),
    "onnx-float32": ExportFormat(*_ONNX, options={"float32_only": True}),
    "correctionlib": ExportFormat(
        ".json", ("correctionlib",), "correctionlib", "write_correctionlib", "check_correctionlib"
    ),
}


@dataclass(frozen=True, repr=False)
class ExportResult(Summarizable):
    """The `content` of the file, which agrees with the model on `probe_count` test inputs.

    Examples
    --------
    >>> import anymass
    >>> result = anymass.export("model.anymass", to="correctionlib")
    >>> result.save("flat.json").read_bytes() == result.content
    True
    """

    format: str
    probe_count: int
    content: bytes = field(repr=False)

    def make_summary(self) -> Summary:
        return Summary(
            lines=[f"The {self.format} file agrees with the model on {self.probe_count:,} probes."]
        )

    def save(self, output_directory: OutputPath, *, replace: bool = False) -> Path:
        """Write model.onnx or model.json into `output_directory`, and return the file's path.

        A path with the format's suffix names the file itself. An existing file is overwritten only
        with `replace`.
        """
        suffix = EXPORT_FORMATS[self.format].suffix
        path = resolve_output_file(output_directory, "model", [suffix], replace)
        with stage_exclusive_output(path, replace) as temporary_path:
            temporary_path.write_bytes(self.content)
        return path


def export(model: Model | OutputPath, *, to: str) -> ExportResult:
    """Convert a model, run the result in its own runtime, and compare it with the model.

    Parameters
    ----------
    model : Model or path
        A trained model, or its file.
    to : {"onnx", "onnx-float32", "correctionlib"}
        ONNX holds the whole scoring chain. "onnx-float32" is the same graph with only float32
        inputs and outputs, as CMS's wrapper requires. correctionlib holds the flat score and the
        thresholds. All need the `export` extra.

    Examples
    --------
    >>> import anymass
    >>> anymass.export("model.anymass", to="onnx").save("exported").name
    'model.onnx'
    """
    from anymass.model.model import resolve_model

    if to not in EXPORT_FORMATS:
        raise InputError(f"to is {to!r}; it must be one of {', '.join(map(repr, EXPORT_FORMATS))}.")
    export_format = EXPORT_FORMATS[to]
    require_extra("export", *export_format.libraries)
    model = resolve_model(model)
    exporter = import_module(f"anymass.exporters.{export_format.module}")
    with TemporaryDirectory() as temporary_directory:
        path = Path(temporary_directory, f"model{export_format.suffix}")
        getattr(exporter, export_format.writer)(model, path, **export_format.options)
        probe_count = getattr(exporter, export_format.checker)(model, path, **export_format.options)
        return ExportResult(to, probe_count, path.read_bytes())
