from gateway.core.rate_limit import TokenBucket, TokenBuckets


def taken(bucket, now):
    return sum(bucket.take(now) for _ in range(100))


def test_a_bucket_refills_steadily_and_saves_no_more_than_its_size():
    bucket = TokenBucket(size=10, rate=2)
    assert [taken(bucket, now) for now in (5, 5.5, 7, 1000)] == [10, 1, 3, 10]


def test_with_a_fill_interval_tokens_come_only_at_its_multiples():
    bucket = TokenBucket(size=20, rate=20 / 60, fill_interval=60)
    assert [taken(bucket, now) for now in (61, 119.9, 120)] == [20, 0, 20]


def test_a_clock_that_is_set_back_neither_gives_nor_takes():
    bucket = TokenBucket(size=10, rate=1)
    assert bucket.take(1000, cost=6)
    assert not bucket.take(1000, cost=6)
    assert [taken(bucket, now) for now in (500, 501)] == [4, 1]


def test_a_refusal_by_either_bucket_costs_the_other_nothing():
    each, shared = TokenBuckets(size=2, rate=0), TokenBucket(size=3, rate=0)
    assert [each.take(key, 0, shared=shared) for key in "aaabb"] == [True, True, False, True, False]
    assert each.take("b", 0)


def test_full_buckets_are_forgotten_and_spent_ones_are_not():
    each = TokenBuckets(size=100_000, rate=1)
    assert each.take("spent", 0, cost=100_000)
    for now in range(10_000):
        assert each.take(str(now), now)
    assert len(each) < 2000
    assert not each.take("spent", 10_000, cost=10_001)
