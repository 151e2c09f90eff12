"""Marks at the start of a line that are part of its sentence."""

from disco_edit.ingest.files import sentence_facts


def test_a_sign_or_a_lone_number_stays_in_its_sentence():
    lines = ["> 50 seats need the Team plan.", "3. Oktober is a holiday."]
    assert [fact.prompt for fact in sentence_facts("\n".join(lines), "a.txt")] == lines
