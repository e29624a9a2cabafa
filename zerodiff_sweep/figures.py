"""The pictures that runs leave behind."""

import io

from zerodiff_core.metrics import Accuracy


def seen_unseen_png(accuracy: Accuracy, scores: dict[str, float]) -> bytes:
    from matplotlib.figure import Figure  # slow to import, and search trials draw nothing

    figure = Figure(figsize=(4.5, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(accuracy.u, accuracy.s, label=f"As the penalty varies: AUSUC {accuracy.ausuc:.1f}")
    axes.plot(scores["u"], scores["s"], "o", label=f"Chosen on validation: H {scores['h']:.1f}")
    axes.set(xlabel="Unseen accuracy U (%)", ylabel="Seen accuracy S (%)", xlim=(0, 101), ylim=(0, 101))
    axes.legend(loc="lower left")
    figure.savefig(image := io.BytesIO(), format="png", dpi=120)
    return image.getvalue()
