"""Turns formulas into MathML, which browsers draw without JavaScript or a download."""

from docutils import nodes
from docutils.utils.math import MathError
from docutils.utils.math.latex2mathml import tex2mathml
from sphinx.application import Sphinx
from sphinx.util import logging
from sphinx.writers.html5 import HTML5Translator


def _visit(writer: HTML5Translator, node: nodes.Element) -> None:
    latex = node.astext().replace(r"\mathbin", "")  # unknown to docutils, and only adds space
    try:
        writer.body.append(tex2mathml(latex, as_block=isinstance(node, nodes.math_block)))
    except MathError as error:
        logging.getLogger(__name__).warning("%s in %s", error, latex, location=node)
    raise nodes.SkipNode


def setup(app: Sphinx) -> None:
    app.add_html_math_renderer("mathml", (_visit, None), (_visit, None))
