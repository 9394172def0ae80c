"""A run as CSV: a row for each outcome."""

import csv
import io
import re

from ctxopt.core.jsontext import compact
from ctxopt.report import frames
from ctxopt.report.console import safe
from ctxopt.report.records import AnyRecord

_FORMULA = re.compile(r"\s*[-=+@\uff0d\uff1d\uff0b\uff20]|\t")  # full-width signs count in East Asian locales


def spreadsheet(record: AnyRecord) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(frames.OUTCOME_COLUMNS.split())
    writer.writerows(map(_cell, row) for row in frames.outcome_rows(record))
    return text.getvalue()


def _cell(value: object) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        return safe(compact(value))
    return "'" * bool(_FORMULA.match(value)) + safe(value)
