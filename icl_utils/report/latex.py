"""A table as a booktabs file that compiles alone, and can be \\input into a paper."""

import re

import pandas as pd
from pylatexenc import latexencode

_A_PAGE = 40  # rows; a float cannot break across pages
_WRAPS = 40  # characters in a cell, beyond which its column is a paragraph

# What pylatexenc leaves, and TeX would change or take for an option of the row before.
_MISREAD = [
    (re.compile(r"[][*]|-(?=-)"), r"{\g<0>}"),
    (re.compile(r"\|"), r"\\textbar"),
    (re.compile('"'), r"\\texttt{\\char34}"),
    (re.compile("`"), r"\\textasciigrave"),
    (re.compile("τ_g"), r"$\\tau_g$"),
]
# Many of its macros need a package or a font that a paper may not load, so only these are used.
_SYMBOLS = "–—‘’“”…−→≤≥τρ"
_LATIN = set(map(chr, range(0x180))) - set("«»ÐÞðþĄąĐđĘęĦħĮįŉŊŋŦŧŲų")
_MACROS = {
    code: macro
    for code, macro in latexencode.get_builtin_uni2latex_dict().items()
    if chr(code) in _LATIN or chr(code) in _SYMBOLS
}
_ENCODER = latexencode.UnicodeToLatexEncoder(
    conversion_rules=[
        latexencode.UnicodeToLatexConversionRule(latexencode.RULE_REGEX, _MISREAD),
        latexencode.UnicodeToLatexConversionRule(latexencode.RULE_DICT, _MACROS),
    ],
    unknown_char_policy=lambda found: f"\\iclchar{{{found}}}{{{ord(found):04X}}}",
    unknown_char_warning=False,
)
_OTHER_SCRIPTS = r"""% Given a font, XeLaTeX sets these characters. pdfLaTeX prints their codes.
\providecommand\iclchar[2]{\ifdefined\Umathchar#1\else[U+#2]\fi}
"""
_START = r"""% Compiles alone. To \input it in a paper, load booktabs.
\def\iclend{}\expandafter\ifx\csname @nodocument\endcsname\relax\else
\documentclass{article}\usepackage{booktabs}\usepackage[landscape,margin=1cm]{geometry}
\begin{document}\def\iclend{\end{document}}\fi
"""


def escaped(text: str) -> str:
    return _ENCODER.unicode_to_latex("".join(c if c.isprintable() else " " for c in text))


def booktabs(cells: pd.DataFrame, caption: str) -> str:
    """`cells` holds text."""
    kinds = "".join(_alignment(cells.iloc[:, at]) for at in range(cells.shape[1]))
    head = " & ".join(escaped(str(column)) for column in cells)
    rows = [" & ".join(map(escaped, row)) + " \\\\\n" for row in cells.itertuples(index=False)]
    tables = "".join(
        "\\begin{table}[htbp]\n\\centering\\small\n"
        f"\\caption{{{escaped(caption)}{' (continued)' * bool(start)}}}\n"
        f"\\begin{{tabular}}{{{kinds}}}\n\\toprule\n{head} \\\\\n\\midrule\n"
        f"{''.join(rows[start : start + _A_PAGE])}\\bottomrule\n\\end{{tabular}}\n\\end{{table}}\n"
        for start in range(0, len(rows), _A_PAGE)
    )
    return _START + _OTHER_SCRIPTS * ("\\iclchar" in tables) + tables + "\\iclend\n"


def _alignment(column: pd.Series) -> str:
    if column.str.fullmatch(r"[\d.,−–%\[\] ]*").all():
        return "r"
    return "p{5cm}" if column.str.len().max() > _WRAPS else "l"
