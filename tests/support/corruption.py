"""A Hypothesis strategy for corrupted files."""

from hypothesis import strategies as st


@st.composite
def corrupt_bytes(draw, content):
    """`content` with one to three byte ranges overwritten, inserted or deleted."""
    result = bytearray(content)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(result)))
        length = draw(st.sampled_from([0, 1, 4, len(result)]))
        result[start : start + length] = draw(st.binary(max_size=4))
    return bytes(result)
