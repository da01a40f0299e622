"""Sphinx settings for the manual. `make docs` builds it, and needs no network."""

import re
from typing import Any

import kerneldg

project = "kerneldg"
release = kerneldg.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3

html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = False
toc_object_entries_show_parents = "hide"

# In a docstring, `name` links to the object of that name if there is one, and is code otherwise.
default_role = "py:obj"
autodoc_default_options = {"members": True, "inherited-members": "tuple, BaseException"}
autodoc_member_order = "groupwise"
autodoc_typehints = "none"  # The docstrings give types, with shapes.
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_param = False  # keeps parameters that share a description on one line
napoleon_use_rtype = False
strip_signature_backslash = True  # without it, `classes_` loses its underscore


def skip_scikit_learn(app: Any, what: str, name: str, member: Any, *_: Any) -> bool | None:
    """Leave out the methods that scikit-learn supplies: their text links into its own manual."""
    module = getattr(member, "__module__", None) or ""
    return True if module.startswith("sklearn.") else None


def escape_shapes(app: Any, what: str, name: str, obj: Any, options: Any, lines: list[str]) -> None:
    """In ``shape (n_components_,)``, reStructuredText would read the underscore as a link."""
    lines[:] = [re.sub(r"_(?=[,)])", r"\\_", line) if "shape (" in line else line for line in lines]


def setup(app: Any) -> None:
    app.connect("autodoc-process-docstring", escape_shapes)
    app.connect("autodoc-skip-member", skip_scikit_learn)
