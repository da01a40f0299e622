"""`kerneldg export`."""

import argparse
from pathlib import Path
from typing import Any

from .._base.text import counted
from .console import tell
from .options import add_command, add_keep_training_data, add_overwrite


def add_parser(commands: Any) -> None:
    parser = add_command(
        commands,
        "export",
        run,
        "convert a model to ONNX, to serve it without Python",
        "model.kdg -o model.onnx",
        "model.kdg -o model.onnx --dtype float32",
    )
    parser.add_argument("model", type=Path, help="a file from `kerneldg fit` or kerneldg.save")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="FILE", help="the ONNX file to write"
    )
    parser.add_argument(
        "--dtype",
        choices=("float64", "float32"),
        default="float64",
        help="the type of the input and of the arithmetic (default: float64)",
    )
    parser.add_argument(
        "--coverage",
        type=float,
        metavar="SHARE",
        help="the share of rows that the sets or intervals should cover (default: 0.9)",
    )
    add_keep_training_data(parser)
    add_overwrite(parser)


def run(args: argparse.Namespace) -> None:
    """Write a model as ONNX. The file's metadata has its columns' order and categories' codes."""
    from .._base.writing import replacing
    from .._files.model_file import load
    from .._files.onnx import to_onnx
    from .outputs import ONNX, check_output

    if args.output.suffix.lower() == ".kdg":
        raise ValueError(f"The output is ONNX, so it cannot be named {args.output.name}.")
    check_output(args.output, [args.model], ONNX, overwrite=args.overwrite)
    model, keep = load(args.model), args.keep_training_data
    exported = to_onnx(model, dtype=args.dtype, coverage=args.coverage, keep_training_data=keep)
    with replacing(args.output, [args.model]) as temporary:
        temporary.write_bytes(exported.SerializeToString())
    columns = counted(exported.graph.input[0].type.tensor_type.shape.dim[1].dim_value, "column")
    *others, last = (output.name for output in exported.graph.output)
    outputs = f"{', '.join(others)} and {last}" if others else last
    tell(f"Wrote {args.output}. It takes X, with {columns} of {args.dtype}, and gives {outputs}.")
