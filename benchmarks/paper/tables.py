"""The results as Markdown."""

from collections.abc import Iterable, Iterator
from statistics import fmean, stdev

from benchmarks.paper.encoders import Run
from benchmarks.paper.thresholds import METHODS, Outcome

# Each run's outcomes, by share of matches and then by method.
Results = dict[Run, dict[float, dict[str, Outcome]]]

BALANCED, UNBALANCED, EXTREME = MATCH_SHARES = (0.5, 0.1, 0.02)
MAIN_VARIANT = "triplet, normalised"
ENCODER_TARGETS = {"mnist": 99, "cifar10": 82, "lfw": 82}
AUTO_TARGET = -0.5


def render(results: Results, official_lfw: list[float]) -> str:
    main = {run: outcomes for run, outcomes in results.items() if run.variant == MAIN_VARIANT}
    sections = [
        "### Targets",
        "Normalised triplet training, balanced pairs. Accuracy in percent; `auto` as points above EER.",
        _table(["data", "EER accuracy", "target", *(m for m in METHODS if "auto" in m)], _targets(main)),
        f"An asterisk marks a missed target. On LFW's 1,000 official DevTest pairs, "
        f"the EER threshold has {_spread(official_lfw)}% accuracy.",
        "### Means over the four data sets",
        "Normalised triplet training. Accuracy / balanced error / pairs that met no threshold, in percent.",
        _table(["threshold", *(f"{share:.0%} matches" for share in MATCH_SHARES)], _means(main)),
    ]
    for title, share, measure in [
        ("Balanced pairs: accuracy (balanced error is 100 minus this)", BALANCED, "accuracy"),
        (f"{UNBALANCED:.0%} matches: accuracy", UNBALANCED, "accuracy"),
        (f"{UNBALANCED:.0%} matches: balanced error", UNBALANCED, "balanced_error"),
    ]:
        sections += [
            f"### {title}",
            _table(["data", "training", *METHODS], _details(results, share, measure)),
        ]
    return "\n\n".join(sections) + "\n"


def _targets(main: Results) -> Iterator[list[str]]:
    for (data_set, _), runs in _grouped(main, BALANCED).items():
        accuracies = [run["EER"].accuracy for run in runs]
        target = ENCODER_TARGETS.get(data_set)
        row = [
            data_set,
            _spread(accuracies) + _missed(fmean(accuracies), target),
            f"{target}%" if target else "",
        ]
        for method in (method for method in METHODS if "auto" in method):
            gap = fmean(run[method].accuracy - run["EER"].accuracy for run in runs)
            row.append(f"{gap:+.2f}{_missed(gap, AUTO_TARGET)}")
        yield row


def _means(main: Results) -> Iterator[list[str]]:
    for method in METHODS:
        by_share = ([run[share][method] for run in main.values()] for share in MATCH_SHARES)
        yield [method, *(" / ".join(f"{fmean(x):.1f}" for x in zip(*runs, strict=True)) for runs in by_share)]


def _details(results: Results, share: float, measure: str) -> Iterator[list[str]]:
    for names, runs in _grouped(results, share).items():
        cells = [
            _spread([getattr(run[method], measure) for run in runs])
            + "†" * any(run[method].undecided for run in runs)
            for method in METHODS
        ]
        yield [*names, *cells]


def _grouped(results: Results, share: float) -> dict[tuple[str, str], list[dict[str, Outcome]]]:
    data_sets = [run.data_set for run in results]
    groups = {}
    for run in sorted(results, key=lambda run: data_sets.index(run.data_set)):
        groups.setdefault((run.data_set, run.variant), []).append(results[run][share])
    return groups


def _missed(value: float, target: float | None) -> str:
    return r"\*" if target is not None and value < target else ""


def _spread(values: list[float]) -> str:
    return f"{fmean(values):.1f}" + (f" ±{stdev(values):.1f}" if len(values) > 1 else "")


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
