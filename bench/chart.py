"""Draws docs/speed.svg from the means in docs/performance.md. It needs matplotlib."""

import re
from pathlib import Path

from matplotlib import pyplot

DOCS = Path(__file__).resolve().parent.parent / "docs"
BATCHES = (1, 2, 4, 8, 16)
LABELS = {
    "CUDA": "CUDA, H100",
    "CPU": "CPU, two Zen 4 cores",
    "Vulkan": "Vulkan, H100",
    "OpenCL": "OpenCL, H100, against ggml's CUDA",
}


def means(backend: str) -> list[float]:
    section = (DOCS / "performance.md").read_text().split(f"## {backend}\n")[1]
    row = section.split("Mean at this batch")[1].splitlines()[0]
    return [float(mean) for mean in re.findall(r"([\d.]+)x", row)[: len(BATCHES)]]


def main() -> None:
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "quadriga"})
    figure, axes = pyplot.subplots(figsize=(7.5, 3.2), layout="constrained")
    for index, (backend, label) in enumerate(LABELS.items()):
        places = [batch + (index - 1.5) / 5 for batch in range(len(BATCHES))]
        axes.bar_label(axes.bar(places, means(backend), 0.19, label=label), fmt="%.1f", size=8)
    axes.axhline(1, color="gray", linewidth=0.8, zorder=0)
    axes.set_xticks(range(len(BATCHES)), [f"batch {batch}" for batch in BATCHES])
    axes.set_ylabel("Times as fast as ggml 1.4, Q4_K")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize=9)
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
