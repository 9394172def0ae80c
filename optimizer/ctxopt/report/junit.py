"""An eval as JUnit XML, which CI systems show case by case."""

import re
from xml.etree import ElementTree

from ctxopt.core.jsontext import render
from ctxopt.evaluating.result import EvalRecord
from ctxopt.report.cases import why
from ctxopt.report.console import brief, safe


def junit_xml(record: EvalRecord) -> bytes:
    name = _text(record.about.agent)
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name=name)
    for outcome in record.evaluation.outcomes:
        title = outcome.case + (f" (sample {outcome.repeat + 1})" if outcome.repeat else "")
        case = ElementTree.SubElement(
            suite, "testcase", name=_text(title), classname=name, time=f"{outcome.seconds:.3f}"
        )
        if not outcome.passed:
            kind = "error" if outcome.score is None else "failure"
            problem = ElementTree.SubElement(case, kind, message=_text(brief(why(outcome), 200)))
            problem.text = _text(f"{why(outcome)}\n\nResult: {render(outcome.result)}")
    for attribute, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
        for element in (root, suite):
            element.set(attribute, str(len(suite.findall(f".//{tag}"))))
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def _text(text: str) -> str:
    """XML cannot hold control characters or these two, even escaped."""
    return re.sub("[\ufffe\uffff]", "\ufffd", safe(text))
