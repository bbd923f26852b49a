"""Settings for Sphinx. The source folder is the repository's root, so that its links all hold."""

import sys
from pathlib import Path

import intrinlab

sys.path.insert(0, str(Path(__file__).parent))

project = html_title = "intrinlab"
release = intrinlab.__version__
extensions = [
    "myst_nb", "sphinx.ext.autodoc", "sphinx_copybutton",
    "front_page", "lesson_pages", "instruction_reference", "docstrings", "mathml",
]  # fmt: skip

root_doc = "README"
include_patterns = ["README.md", "docs/*.md", "notebooks/*.ipynb", "book/*.md", "book/*.rst"]
exclude_patterns = [".*", "build", "site"]

nb_execution_mode = "off"  # the lessons are saved with their outputs
nb_merge_streams = True
myst_enable_extensions = ["dollarmath"]
myst_dmath_allow_digits = myst_dmath_allow_space = False
myst_heading_anchors = 4
smartquotes = False  # it would turn --flag into a dash

toc_object_entries_show_parents = "hide"
autodoc_member_order = "bysource"
autodoc_default_options = {"members": True, "undoc-members": True}
python_use_unqualified_type_names = True

copybutton_selector = "div.highlight:not(.cell_output *) pre"
copybutton_exclude = ".gp, .go"  # an example's prompts and results

html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["outputs.css"]
html_math_renderer = "mathml"
html_show_copyright = html_copy_source = False
