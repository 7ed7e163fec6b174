"""A run's result as JUnit XML: one test for each cut arm."""

import os
import re
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from halo_cli.base.errors import BadInput
from halo_cli.report import sentences
from halo_cli.report.findings import findings
from halo_cli.results.model import Summary

# XML 1.0 cannot hold these, not even escaped.
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def begin_junit(path: Path, case_path: Path) -> None:
    """Write an error to the file, so that an earlier result is not taken for that of an unfinished run."""
    case = Path(os.path.abspath(case_path.parent if os.path.isfile(case_path) else case_path)).name
    suite = Element("testsuite", name=case)
    SubElement(_test(suite, case, "run"), "error", message="The run did not finish. Its log says why.")
    try:
        if path.is_file() and (held := path.read_bytes().strip()) and b"<testsuite" not in held:
            raise BadInput(f"--junit: {path} holds something other than JUnit XML. Choose another file.")
        path.parent.mkdir(parents=True, exist_ok=True)
        _write(path, suite)
    except OSError as error:
        raise BadInput(f"--junit: cannot write {path}: {error.strerror}. Choose another file.") from None


def write_junit(path: Path, summary: Summary) -> None:
    suite = Element("testsuite", name=summary.case)
    found = findings(summary.with_item_ids([]))
    for arm, finding in zip(summary.arms, found, strict=False):
        test, said = _test(suite, summary.case, arm.arm), " ".join(finding)
        if not arm.has_result and not arm.is_as_expected:
            SubElement(test, "error", message=finding.claim).text = said
        elif message := arm.unmet_expectation:
            SubElement(test, "failure", message=message).text = said
        SubElement(test, "system-out").text = said
    warnings = "\n".join(summary.warnings)
    if summary.remains:
        SubElement(_test(suite, summary.case, "run"), "error", message="See the warnings.").text = warnings
    SubElement(suite, "system-out").text = f"{sentences.title(summary)}. {sentences.design(summary)}"
    SubElement(suite, "system-err").text = warnings
    _write(path, suite)


def _test(suite: Element, case: str, name: str) -> Element:
    return SubElement(suite, "testcase", classname=f"halo.{case}", name=name)


def _write(path: Path, suite: Element) -> None:
    tags = {"tests": "testcase", "failures": "failure", "errors": "error"}
    counts = {name: str(len(suite.findall(f".//{tag}"))) for name, tag in tags.items()}
    suite.attrib.update(counts)
    root = Element("testsuites", counts)
    root.append(suite)
    indent(root)
    text = _NOT_XML.sub(lambda found: ascii(found[0])[1:-1], tostring(root, encoding="unicode"))
    path.write_text(f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n', encoding="utf-8")
