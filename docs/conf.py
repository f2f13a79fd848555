"""Sphinx settings. The build runs the notebooks, and needs no network."""

import os
import shutil
from pathlib import Path

import annospat

project = "annospat"
author = "The annospat developers"
copyright = author
release = annospat.__version__

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
html_theme = "furo"
html_title = f"annospat {release}"
html_static_path = ["_static"]
html_css_files = ["notebooks.css"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

default_role = "literal"
autodoc_typehints = "none"
autodoc_default_options = {"members": True}
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_param = False  # keeps keywords that share a description together
# The Returns sections are prose, which the numpydoc parser would take for a list of types.
napoleon_custom_sections = [("Returns", "notes_style")]

nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_show_tb = True
nb_execution_timeout = 600
nb_merge_streams = True
nb_output_stderr = "remove"
if data := os.environ.get("ANNOSPAT_TEST_DATA"):
    os.environ["ANNOSPAT_TEST_DATA"] = str(Path(data).absolute())
elif not os.environ.get("READTHEDOCS"):
    # Without local data this notebook downloads its own.
    nb_execution_excludepatterns = ["*scanpy-squidpy.ipynb"]

# Sphinx reads only what lies below this folder.
_here = Path(__file__).parent
shutil.copytree(_here.parent / "tutorials", _here / "tutorials", dirs_exist_ok=True)
