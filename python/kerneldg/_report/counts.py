"""The table of rows by domain and class."""

import numpy as np

from .markup import aside, cell, crowded, name, table, text
from .study import Study, largest

# A table of this size is about 300 kB.
_MOST_DOMAINS, _MOST_CLASSES = 200, 100


def counts_section(study: Study) -> str:
    counts = study.counts
    by_domain, by_class = counts.sum(axis=1), counts.sum(axis=0)
    domains, classes = largest(by_domain, _MOST_DOMAINS), largest(by_class, _MOST_CLASSES)
    rows = [("All domains", [cell(f"{n:,}", "top") for n in (counts.sum(), *by_class[classes])])]
    for i in domains:
        cells = [cell(f"{n:,}", "" if n else "nil") for n in counts[i, classes].tolist()]
        rows.append((name(study.domains[i]), [cell(f"{by_domain[i]:,}", "top"), *cells]))
    names = [study.classes[j] for j in classes]
    headings = [name(study.domain_column), "All", *map(name, names)]

    caption = (
        f"Each column is a value of {text(study.label_column)}. A domain with an unusual mix of "
        "classes can score high or low for that reason alone."
    )
    if empty := np.count_nonzero(counts == 0):
        caption += f" Empty cells, shaded: {empty:,} of {counts.size:,}."
    if (len(domains), len(classes)) != counts.shape:
        caption += (
            f" Shown are the largest {len(domains)} domains and {len(classes)} classes; the totals "
            "count every row."
        )
    return table(headings, rows, "grid upright" if crowded(names) else "grid") + aside(caption)
