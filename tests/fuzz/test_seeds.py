"""The fuzzer's seeds are sound, so that its variations get past the first check."""

import pytest

from tests.fuzz.targets import PARSERS, attempt, seeds_of


@pytest.mark.parametrize("parser", PARSERS)
def test_every_seed_is_read(parser, tmp_path):
    for number, seed in enumerate(seeds_of(parser)):
        assert attempt(parser, tmp_path, number, seed.content), (number, seed.name)
