import pytest
from hypothesis import given
from hypothesis import strategies as st

from auditlens.analysis.errors import AuditlensError
from auditlens.analysis.table import parse_boot_table

hundredths = st.integers(0, 10**6).map(lambda n: n / 100)


@given(
    st.lists(st.tuples(hundredths, hundredths, hundredths), min_size=1, max_size=5),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), ("|", ".")]),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    st.sampled_from([[], ["Boots in week 12", ""]]),
    st.sampled_from([str.lower, str.upper, str.title]),
)
def test_a_table_as_people_save_it(rows, marks, end, title, case):
    separator, point = marks
    header = case(separator.join(["cycles", "spread", "l1d misses"]))
    body = [separator.join(f"{n:.2f}".replace(".", point) for n in row) for row in rows]
    frame = parse_boot_table(end.join([*title, header, *body, f"Total{separator}1{separator}1"]))
    assert list(frame[["cycles", "spread", "l1d_misses"]].itertuples(index=False)) == rows


@pytest.mark.parametrize(
    "text, words",
    [
        ("cycles;spread\n1.234;2\n", "line 2: cycles '1.234' is ambiguous"),
        ("cycles,spread\n1,234,2.5\n", "line 2 has more cells"),
        ("cycles,spread\n12x,2.5\n", "'12x' is not a number"),
        ("cycles,spread,cycles\n1,2,3\n", "two columns are named cycles"),
        ("a,b\n1,2\n", "no header"),
    ],
)
def test_doubt_is_named(text, words):
    with pytest.raises(AuditlensError, match=words):
        parse_boot_table(text)


def test_fences_units_and_totals_make_no_boots():
    text = "```csv\nlabel,cycles,spread\n,-,-\nmean-test,8,1\nb,9,2\nTotal,17,3\n```\n"
    assert parse_boot_table(text)["label"].tolist() == ["mean-test", "b"]
