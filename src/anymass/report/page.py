"""Writing a result as a JSON file, plot files and a self-contained HTML page."""

from base64 import b64encode
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.style
from markupsafe import Markup
from matplotlib.figure import Figure
from pydantic_core import to_json

from anymass._version import __version__
from anymass.baselines.comparison import Comparison
from anymass.inference.results import MassScanResult
from anymass.json_keys import to_json_value
from anymass.progress import Progress
from anymass.report.drawing import format_percent
from anymass.report.figures import (
    COMPARE_FIGURES,
    FLATTEN_FIGURES,
    RUN_FIGURES,
    SEARCH_FIGURES,
    FigureTable,
)
from anymass.report.plots.inputs import MAX_PLOTTED_FEATURES
from anymass.report.results import FlattenMetrics, RunMetrics
from anymass.report.style import REPORT_STYLE
from anymass.stats.closure import TOY_COUNT
from anymass.verdict import FAILS_BELOW

_PLOT_DIRECTORY_NAME = "plots"
_TEMPLATE_PACKAGE = "anymass.report"
_IMAGE_ELEMENT = Markup('<img src="data:image/png;base64,{}" alt="{}">')
_MIN_RESOLVED_P_VALUE = 2 / TOY_COUNT


def write_run_report(result: RunMetrics, output_directory: Path, progress: Progress) -> None:
    """Write report.html, results.json and plots/."""
    write_page(
        "report",
        result,
        RUN_FIGURES,
        output_directory,
        progress,
        json_file_name="results.json",
        toy_count=TOY_COUNT,
        min_p_value=FAILS_BELOW,
        max_plotted_features=MAX_PLOTTED_FEATURES,
    )


def write_search_report(
    result: MassScanResult,
    uncertainty_names: list[str],
    has_simulated_background: bool,
    output_directory: Path,
    progress: Progress,
) -> None:
    """Write search.html, search.json and plots/. The page lists the uncertainties."""
    figures = dict(SEARCH_FIGURES)
    if not any(check.expected for check in result.checks):
        del figures["search_checks"]
    if not result.scan:
        del figures["search_scan"]
    write_page(
        "search",
        result,
        figures,
        output_directory,
        progress,
        uncertainty_names=uncertainty_names,
        figure_names=list(figures),
        has_simulated_background=has_simulated_background,
    )


def write_compare_report(result: Comparison, output_directory: Path, progress: Progress) -> None:
    """Write compare.html, compare.json and plots/."""
    write_page("compare", result, COMPARE_FIGURES, output_directory, progress)


def write_flatten_report(
    result: FlattenMetrics, output_directory: Path, progress: Progress
) -> None:
    """Write flatten.html, flatten.json and plots/."""
    write_page("flatten", result, FLATTEN_FIGURES, output_directory, progress)


def list_run_paths() -> list[Path]:
    """Return every file that `write_run_report` can write, relative to the output directory."""
    plot_paths = (path for stem in RUN_FIGURES for path in _get_plot_paths(stem))
    return [Path("report.html"), Path("results.json"), *plot_paths]


def list_search_paths() -> list[Path]:
    """Return every file that `write_search_report` can write, relative to the output directory."""
    plot_paths = (path for stem in SEARCH_FIGURES for path in _get_plot_paths(stem))
    return [Path("search.html"), Path("search.json"), *plot_paths]


def write_page[Result](
    page_name: str,
    result: Result,
    figures: FigureTable[Result],
    output_directory: Path,
    progress: Progress,
    *,
    json_file_name: str | None = None,
    template_package: str = _TEMPLATE_PACKAGE,
    **template_variables: Any,
) -> None:
    """Write `result` as JSON, each of `figures` as PNG and PDF, and `page_name`.html.

    The page's template is `page_name`.html.jinja in `template_package`. `json_file_name` defaults
    to `page_name`.json.
    """
    json_file_name = json_file_name or f"{page_name}.json"
    (output_directory / _PLOT_DIRECTORY_NAME).mkdir(parents=True, exist_ok=True)
    json_bytes = to_json(to_json_value(result), indent=1, inf_nan_mode="null")
    (output_directory / json_file_name).write_bytes(json_bytes)
    with matplotlib.style.context(REPORT_STYLE):
        images = {
            stem: _save_figure(figures[stem](result), stem, output_directory)
            for stem in progress(figures, "Plotting", len(figures))
        }
    template = _create_environment(template_package).get_template(f"{page_name}.html.jinja")
    html = template.render(
        result=result,
        embed_figure=lambda stem, alt_text: _IMAGE_ELEMENT.format(images[stem], alt_text),
        page_name=page_name,
        json_file_name=json_file_name,
        version=__version__,
        **template_variables,
    )
    (output_directory / f"{page_name}.html").write_text(html, encoding="utf-8")


def _get_plot_paths(stem: str) -> list[Path]:
    return [Path(_PLOT_DIRECTORY_NAME, stem + suffix) for suffix in (".png", ".pdf")]


def _save_figure(figure: Figure, stem: str, output_directory: Path) -> str:
    """Write `figure` as PNG and PDF, and return the PNG in Base64."""
    png_path, pdf_path = (output_directory / path for path in _get_plot_paths(stem))
    figure.savefig(png_path, dpi=130, metadata={"Software": "anymass"})
    # The first call has computed the layout, which takes as long as the rendering.
    figure.set_layout_engine(None)
    figure.savefig(pdf_path, metadata={"Creator": "anymass", "CreationDate": None})
    return b64encode(png_path.read_bytes()).decode()


def _create_environment(template_package: str) -> jinja2.Environment:
    packages = template_package, _TEMPLATE_PACKAGE
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(package, ".") for package in packages]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "format_percent": format_percent,
        "format_integer": "{:,.0f}".format,
        "format_number": _format_number,
        "format_p_value": _format_p_value,
        "format_json": lambda value: to_json(value, indent=2).decode(),
    }
    return environment


def _format_number(value: float, significant_digits: int = 4) -> str:
    return f"{value:.{significant_digits}g}"


def _format_p_value(p_value: float) -> str:
    """Format a p-value from toys, as an upper bound if the toys cannot resolve it."""
    return f"< {_MIN_RESOLVED_P_VALUE:g}" if p_value < _MIN_RESOLVED_P_VALUE else f"{p_value:.2g}"
