"""Check examples/cpp against `kerneldg predict`, on gaps and text: check_example.py PROGRAM."""

import io
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import kerneldg as kdg
from kerneldg._cli.main import main

X, y, site = kdg.datasets.make_synthetic(random_state=0)
rng = np.random.default_rng(0)
table = pd.DataFrame(np.where(rng.random(X.shape) < 0.05, np.nan, X), columns=["a", "b"])
table["arm"] = rng.choice(["left", "right", ""], len(X))

with tempfile.TemporaryDirectory() as folder:
    data, new, model, answers = (
        str(Path(folder, name)) for name in ("data.csv", "new.tsv", "model.kdg", "answers.csv")
    )
    table.assign(kind=[f"class {c}" for c in y], site=site).to_csv(data, index=False)
    table.iloc[:, ::-1].assign(a=table["a"] + 0.1).to_csv(new, sep="\t", index=False)
    main(["fit", data, "--label", "kind", "--domain", "site", "-o", model])
    main(["predict", model, new, "--novelty", "-o", answers])
    output = subprocess.check_output([sys.argv[1], model], input=Path(new).read_text(), text=True)
    expected, fitted = pd.read_csv(answers), kdg.load(model)
    rows = pd.read_csv(new, sep="\t")

ours = pd.read_csv(io.StringIO(output), sep="\t", header=None)
np.testing.assert_array_equal(ours[0], fitted.predict(rows))
# The command gives no answer for a row that is far out, or lacks the columns that matter.
answered = expected["prediction"].notna()
assert answered.mean() > 0.9
np.testing.assert_array_equal(ours[0][answered], expected["prediction"][answered])
# The command rounds what it writes, so the numbers are held to the estimator's too.
rounded = expected.filter(like="probability")
np.testing.assert_allclose(ours.iloc[:, 1:-1][answered], rounded[answered], atol=1e-4)
exact = np.column_stack([fitted.predict_proba(rows), kdg.novelty(fitted, rows)])
np.testing.assert_allclose(ours.iloc[:, 1:], exact, rtol=0, atol=1e-9)
print(f"C++ and Python agree on {len(ours)} rows.")
