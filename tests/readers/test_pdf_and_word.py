"""PDF and Word files, which the tests write themselves."""

import sys
import zlib
from zipfile import ZipFile

import pytest

from disco_edit import InputError
from disco_edit.formats import pdf, word
from disco_edit.ingest.files import read_facts

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

KEY = "11" * 32
PASSWORD = f"/ID [<00> <00>] /Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{KEY}> /U <{KEY}> >>"


def texts(path):
    return [fact.prompt for fact in read_facts(str(path))]


def write_pdf(path, pages, trailer=""):
    """A page is a list of (x, y, font size, text)."""
    kids = " ".join(f"{3 + 2 * n} 0 R" for n in range(len(pages)))
    font = "/Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >>"
    objects = ["<< /Type /Catalog /Pages 2 0 R >>", f"<< /Type /Pages /Kids [{kids}] >>"]
    for n, lines in enumerate(pages):
        drawn = "\n".join(f"BT /F {size} Tf {x} {y} Td ({t}) Tj ET" for x, y, size, t in lines)
        page = f"/MediaBox [0 0 600 800] /Resources << {font} >> /Contents {4 + 2 * n} 0 R"
        objects += [
            f"<< /Type /Page {page} >>",
            f"<< /Length {len(drawn)} >>\nstream\n{drawn}\nendstream",
        ]
    body = "".join(f"{n} 0 obj\n{own}\nendobj\n" for n, own in enumerate(objects, 1))
    path.write_bytes(f"%PDF-1.4\n{body}trailer\n<< /Root 1 0 R {trailer} >>\n%%EOF\n".encode())
    return path


def write_word(path, body):
    namespace = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    with ZipFile(path, "w") as archive:
        document = f'<document xmlns="{namespace}" xmlns:w="{namespace}"><body>{body}</body>'
        archive.writestr("word/document.xml", f"{document}</document>")
    return path


def test_a_pdf_keeps_its_headings_sentences_and_rows_without_its_page_numbers(tmp_path):
    first = [(50, 700, 18, "Pool"), (50, 660, 10, "Dogs and other animals may not")]
    second = [(50, 700, 10, "enter the water."), (50, 660, 10, "- Towels are free.")]
    table = [(50, 600, 10, "Day"), (200, 600, 10, "Opens")]
    table += [(50, 586, 10, "Monday"), (200, 586, 10, "9:00")]
    pages = [[*own, (50, 20, 10, f"Page {n}")] for n, own in enumerate([first, second + table], 1)]
    assert texts(write_pdf(tmp_path / "a.pdf", pages)) == [
        "Pool: Dogs and other animals may not enter the water.",
        "Pool: Towels are free.",
        "Pool: Day | Opens\nMonday | 9:00",
    ]


def test_a_pdf_that_cannot_be_read_whole_says_why(tmp_path, monkeypatch):
    path, page = tmp_path / "a.pdf", [(50, 700, 10, "Tea is free.")]
    with pytest.warns(UserWarning, match="may be scans: 2"):
        assert texts(write_pdf(path, [page, []])) == ["Tea is free."]
    monkeypatch.setattr(pdf, "MAX_PAGES", 1)
    with pytest.raises(InputError, match="more than 1 pages"):
        texts(path)
    with pytest.raises(InputError, match=r"has no text.*OCR"):
        texts(write_pdf(path, [[]]))
    with pytest.raises(InputError, match="is encrypted"):
        texts(write_pdf(path, [page], PASSWORD))
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="is damaged"):
        texts(path)


def test_a_pdf_has_a_limit_when_unpacked(tmp_path, monkeypatch):
    path = write_pdf(tmp_path / "a.pdf", [[(50, 700, 10, "Tea is free.")]])
    packed = zlib.compress(b" " * 2**21)
    stream = b"9 0 obj\n<< /Filter /FlateDecode /Length %d >>\nstream\n%b\nendstream\nendobj\n"
    path.write_bytes(
        path.read_bytes().replace(b"trailer", stream % (len(packed), packed) + b"trailer")
    )
    assert texts(path) == ["Tea is free."]
    monkeypatch.setattr(pdf, "MAX_UNPACKED", 2**20)
    with pytest.raises(InputError, match="more than 1 MiB when unpacked"):
        texts(path)


def test_a_word_file_is_read_with_its_changes_accepted(tmp_path):
    body = (
        '<p><pPr><pStyle w:val="Heading1"/></pPr><r><t>Bar</t></r></p>'
        "<p><r><t>Tea is </t></r><del><r><delText>$1</delText></r></del>"
        "<r><rPr><strike/></rPr><t>$2</t></r><ins><r><t>$3.</t></r></ins></p>"
    )
    assert texts(write_word(tmp_path / "a.docx", body)) == ["Bar: Tea is $3."]


def test_a_word_file_that_cannot_be_read_says_why(tmp_path, monkeypatch):
    path = write_word(tmp_path / "a.docx", "<p/>" * 100)
    monkeypatch.setattr(word, "MAX_UNPACKED", 100)
    with pytest.raises(InputError, match="when unpacked"):
        texts(path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="damaged or has a password"):
        texts(path)
    monkeypatch.setitem(sys.modules, "mammoth", None)
    with pytest.raises(InputError, match=r"install '\.\[documents\]'"):
        texts(path)
