"""Characters that an editor does not show, and quotes that a user would not think of."""

import pytest
from helpers import HIRING, HIRING_SCORES, INFER


def test_two_files_with_byte_order_marks_may_be_joined(fairpsl, files):
    files(HIRING | {"data/Merit_obs.tsv": "\ufeffp1\t0.2\r\np2\t0.4\r\n\ufeffp3\t0.8\r\np4\t1\r\n"})
    assert fairpsl(*INFER).atoms("Hire") == HIRING_SCORES


@pytest.mark.parametrize("unseen", ["\u200b", "\u00ad", "\u200e", "\ufeff"])
def test_a_constant_with_an_invisible_character_is_named_as_a_near_match(fairpsl, files, unseen):
    files(HIRING | {"data/Merit_obs.tsv": HIRING["data/Merit_obs.tsv"].replace("p3", f"p3{unseen}")})
    assert "differ only in case or form" in fairpsl(*INFER).err


def test_rows_that_are_wholly_in_quotes_get_a_warning(fairpsl, files):
    project = {name: text for name, text in HIRING.items() if "Merit" not in name}
    files(project | {"data/Merit_obs.csv": '"p1,0.2"\n"p2,0.4"\n"p3,0.8"\n"p4,1"\n'})
    said = fairpsl(*INFER).err
    assert "Merit_obs.csv:1: warning: each row seems to end in a value" in said and "in quotes" in said
