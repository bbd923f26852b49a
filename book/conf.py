"""Settings for Sphinx. The source folder is the repository's root, so that its links all hold."""

import sys
from pathlib import Path

import intrinlab

sys.path.insert(0, str(Path(__file__).parent))

project = html_title = "intrinlab"
release = intrinlab.__version__
extensions = [
    "myst_nb", "sphinx.ext.autodoc",
    "front_page", "lesson_pages", "instruction_reference", "docstrings", "mathml",
]  # fmt: skip

root_doc = "README"
include_patterns = ["README.md", "docs/*.md", "notebooks/*.ipynb", "book/*.md", "book/*.rst"]
exclude_patterns = [".*", "site"]

nb_execution_mode = "off"  # the lessons are saved with their outputs
nb_merge_streams = True
nb_code_prompt_show, nb_code_prompt_hide = "Show the solution", "Hide the solution"
myst_enable_extensions = ["dollarmath"]
myst_dmath_allow_digits = myst_dmath_allow_space = False
myst_heading_anchors = 4
smartquotes = False  # it would turn --flag into a dash

toc_object_entries_show_parents = "hide"
autodoc_member_order = "bysource"
autodoc_default_options = {"members": True, "undoc-members": True}
python_use_unqualified_type_names = True

html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["outputs.css"]
html_math_renderer = "mathml"
html_show_copyright = html_copy_source = False
