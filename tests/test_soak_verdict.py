"""The soak's verdict tells growth from a level, and says nothing where it cannot."""

from soak.verdict import judge, minutes_needed


def series(size_at, minutes):
    return [(sample / 6, int(size_at(sample / 6))) for sample in range(1, minutes * 6 + 1)]


def test_steady_growth_fails_as_soon_as_a_size_is_judged():
    for name in ("stream log", "stream audit", "redis keys"):
        minutes = minutes_needed(name)
        assert judge(name, series(lambda minute: minute * 10_000, minutes - 1)) is None
        assert not judge(name, series(lambda minute: minute * 10_000, minutes)).is_level


def test_a_plateau_and_a_sawtooth_pass_but_not_on_a_slope():
    assert judge("stream log", series(lambda minute: min(minute, 17) * 10**5, 60)).is_level
    assert judge("stream journal", series(lambda minute: minute % 9 * 10**6, 60)).is_level
    assert not judge("stream journal", series(lambda minute: minute % 9 * 10**6 + minute * 10**5, 60)).is_level
