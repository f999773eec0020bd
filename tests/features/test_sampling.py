import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qtgvqa.features.sampling import distinct_indices, sample_indices


@pytest.mark.parametrize(
    ("count", "centres"),
    [
        (900, [100, 200, 300, 400, 500, 600, 700, 800]),
        (100, [11, 22, 33, 44, 55, 66, 77, 88]),
        (4, [0, 0, 1, 1, 2, 2, 3, 3]),
        (1, [0] * 8),
    ],
)
def test_centres_are_the_inner_points_of_ten(count, centres):
    assert sample_indices(count)[:, 8].tolist() == centres


def test_clips_are_clamped_at_both_ends():
    indices = sample_indices(20)
    assert indices[0].tolist() == [0] * 7 + list(range(1, 10))
    assert indices[7].tolist() == list(range(9, 20)) + [19] * 5


@given(st.integers(1, 10**6) | st.integers(1, 200))
def test_clips_are_in_range_and_overlap_only_in_short_videos(count):
    indices = sample_indices(count)
    assert indices.shape == (8, 16)
    assert 0 <= indices.min() <= indices.max() < count
    assert set(np.diff(indices).flat) <= {0, 1}
    assert count < 144 or len(distinct_indices(count)) == 128
