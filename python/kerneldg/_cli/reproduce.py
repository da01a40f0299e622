"""`kerneldg reproduce`."""

import argparse
from pathlib import Path
from typing import Any

from .._base.writing import FileKind
from .options import add_overwrite

_DRAWS, _QUICK_DRAWS = 5, 2
# A PNG from Matplotlib at our 110 dots an inch, which is 0x10eb a metre.
_FIGURE = FileKind.starting(
    "an earlier figure", rb"\x89PNG.{,200}Matplotlib.{,200}pHYs(\x00\x00\x10\xeb){2}"
)

_PROTOCOL = """The grids are those of the paper's Appendix E, and test accuracy decides nothing.
Synthetic data is projected to 2 dimensions and, as in the paper, parameters are chosen on a
labelled sample of the target. For images, five stratified folds of source rows choose them and the
dimension; L-SVM on VLCS has one 70:30 split. Ties go to the setting nearest the defaults, or to the
first in the grid for SVM, KPCA, L-SVM and CCSA. The kernel is exp(-d / (m d_M)), for a squared
distance d with median d_M; KPCA and KFD search m, and the others use 1. Projections centre the
kernel first. DICA, SCA, CIDG and MDA centre each target domain on its own mean, as Algorithm 1
does. KFD and CCSA keep their default regulariser and network, and L-SVM has radius=None. 1NN, SVM
and KPCA are scikit-learn's."""
_AUTHORS_FILES = """Each file has five domains. As in the authors' demo, domains 1 and 2 train, 3
and 4 choose the parameters, and 5 tests. The rows are XY_cell, which is X_cl less each domain's
mean."""
_IMAGE_FILES = """For office-caltech, DIR holds amazon*.mat, caltech*.mat, dslr*.mat and
webcam*.mat, with the variables labels, and fts (SURF) or feas (DeCAF6). For vlcs it holds
VOC2007*.mat, LabelMe*.mat, Caltech101*.mat and SUN09*.mat, with the label in the last column of the
variable data. File names may be in any letter case."""


def add_parser(commands: Any) -> None:
    """Register the command, with one subcommand for each experiment."""
    summary = "run an experiment of the MDA paper, and print our figures beside its own"
    parser = commands.add_parser("reproduce", help=summary, description=summary, epilog=_PROTOCOL)
    experiments = parser.add_subparsers(dest="experiment", required=True)

    synthetic = experiments.add_parser("synthetic", help="Table 3, and Figures 5 and 6")
    synthetic.add_argument(
        "--draws",
        type=int,
        help=f"for each setting (default: {_DRAWS}, or {_QUICK_DRAWS} if quick)",
    )
    synthetic.add_argument(
        "--figures", type=Path, metavar="DIR", help="write Figures 5 and 6 here, as PNG files"
    )
    add_overwrite(synthetic)
    synthetic.set_defaults(run=_run_synthetic)
    _add_shared(synthetic)

    authors = experiments.add_parser(
        "authors", help="the synthetic files of the authors' program", epilog=_AUTHORS_FILES
    )
    authors.add_argument(
        "files", type=Path, nargs="+", metavar="FILE", help="such as data.mat and data2.mat"
    )
    authors.add_argument(
        "--uncentered",
        action="store_true",
        help="take the rows from before each domain was centred, which the files also hold",
    )
    authors.set_defaults(run=_run_authors)
    _add_shared(authors, seeded=False)

    for name, table, example in (("office-caltech", 4, "A W,D"), ("vlcs", 5, "V L,C")):
        images = experiments.add_parser(
            name, help=f"Table {table}, from .mat files", epilog=_IMAGE_FILES
        )
        images.add_argument("folder", type=Path, metavar="DIR", help="holds the four .mat files")
        images.add_argument(
            "--targets", nargs="+", metavar="T", help=f"columns of the table, such as {example}"
        )
        images.add_argument(
            "--hellinger",
            action="store_true",
            help="take the square root of each row's shares, which suits SURF histograms",
        )
        images.set_defaults(run=_run_images)
        _add_shared(images)


def _add_shared(parser: argparse.ArgumentParser, *, seeded: bool = True) -> None:
    parser.add_argument(
        "--methods",
        nargs="+",
        metavar="NAME",
        help="of 1NN SVM KPCA KFD L-SVM CCSA DICA SCA CIDG MDA (default: all in the table)",
    )
    parser.add_argument("--quick", action="store_true", help="only test the setup, on less data")
    if seeded:
        parser.add_argument("--seed", type=int, default=0, help="for draws and folds (default: 0)")
    parser.add_argument("--no-progress", action="store_true", help="hide the progress bar")


def _shared(args: argparse.Namespace) -> dict[str, Any]:
    return {"seed": args.seed, "quick": args.quick, "progress": not args.no_progress}


def _run_synthetic(args: argparse.Namespace) -> None:
    from .._paper.synthetic import figure_paths, run_synthetic, save_figures
    from .._paper.tables import SYNTHETIC_PROTOCOL, synthetic_table
    from ..plot._drawing import matplotlib
    from .outputs import check_output

    if args.figures:  # fail before the work, not after it
        matplotlib()
        args.figures.mkdir(parents=True, exist_ok=True)
        for scaled in (False, True):
            for path in figure_paths(args.figures, scaled=scaled):
                check_output(path, [], _FIGURE, overwrite=args.overwrite)
    draws = (_QUICK_DRAWS if args.quick else _DRAWS) if args.draws is None else args.draws
    for scaled in (False, True):
        result = run_synthetic(args.methods, scaled=scaled, draws=draws, **_shared(args))
        if not scaled:
            print(SYNTHETIC_PROTOCOL)
        print(f"\n{synthetic_table(result)}", flush=True)
        if args.figures:
            print("Wrote", " and ".join(map(str, save_figures(result, args.figures))))
    if args.quick:
        print("\nQuick run: the grids are thinner than the paper's.")


def _run_authors(args: argparse.Namespace) -> None:
    from .._paper.matfiles import read_authors
    from .._paper.synthetic import N_DOMAINS, run_authors
    from .._paper.tables import authors_table
    from .console import show

    distinct = len({path.name for path in args.files}) == len(args.files)
    files = {
        path.name if distinct else str(path): read_authors(
            path, N_DOMAINS, uncentered=args.uncentered
        )
        for path in args.files
    }
    result = run_authors(files, args.methods, quick=args.quick, progress=not args.no_progress)
    show(authors_table(result))
    if args.quick:
        print("\nQuick run: the grids are thinner than the paper's.")


def _run_images(args: argparse.Namespace) -> None:
    from .._paper.images import BENCHMARKS, QUICK_ROWS, hellinger, run_images
    from .._paper.tables import image_table

    benchmark = BENCHMARKS[args.experiment]
    data = benchmark.read(args.folder)
    data = hellinger(data) if args.hellinger else data
    result = run_images(benchmark, data, args.methods, targets=args.targets, **_shared(args))
    print(image_table(result))
    print(f"\nFeatures: {args.folder}, {'Hellinger-mapped' if args.hellinger else 'as stored'}.")
    if args.methods is None and "CCSA" not in result.accuracy:
        print("CCSA is left out: it needs PyTorch, from the extra 'torch'.")
    if args.quick:
        print(f"Quick run: thinned grids, and up to {QUICK_ROWS} rows of each class in a domain.")
