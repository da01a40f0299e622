"""The library's remedies, reworded for someone who has only the command's options."""

import re

_REWORDED = {
    r"Use landmarks, as in n_landmarks=\d+, or fewer rows\.": "Use fewer rows, or the method mda.",
    r"Use fewer landmarks, or check that the ids name domains": "Check that --domain names sites",
    r"(?<=are available\. )Use fewer( landmarks[^.]*)?\.": "Free some memory.",
    r"Use fewer rows, narrower layers or a smaller batch_size\.": "Use fewer rows or columns.",
    r"Leave some columns out\.": "Leave some columns out with --drop.",
    r"Raise max_iter or tol(, or lower C)?\.": "Try another method.",
    r"\bmax_iter=(?=\d+ (steps|SVM))": "",
    r"kerneldg\.count_table shows": "`kerneldg compare --report` shows",
    r"kerneldg\.shift_report shows": "`kerneldg check` shows",
    r"Fill such values first, for example with kerneldg\..*? in a pipeline\.": (
        "This model does not fill gaps. Fill them in the file, or make a model with `kerneldg fit`."
    ),
    r"Scale X first\.": "Rescale the columns, or do not pass --no-scale.",
    r"\bAll rows of X\b": "All rows",
    r" \(n_samples=\d+\)": "",
    r"Convert it with pandas\.to_numeric\(errors='coerce'\)": "Name its gaps with --missing",
    r"or list it in categorical\.": "or name it in --categorical.",
    r"keep_training_data=True": "--keep-training-data",
}


def for_command_line(message: str) -> str:
    for pattern, wording in _REWORDED.items():
        message = re.sub(pattern, wording, message)
    return message
