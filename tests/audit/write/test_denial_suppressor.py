import json

from gateway.audit.write.denial_suppressor import DenialSuppressor
from gateway.core.errors import Reason

SUBJECT = '"grant":""'


def test_strangers_get_sixty_rows_a_minute_and_one_address_a_third_of_them():
    tally = DenialSuppressor(100)

    def rows(address, now):
        return sum(tally.within_rate("", address, now) for _ in range(90))

    assert rows("2001:db8::1", 600) == 20
    assert rows("2001:db8::2", 601) == 0
    assert [rows(f"192.0.2.{n}", 602 + n) for n in range(4)] == [20, 20, 0, 0]
    assert all(tally.within_rate("grant", "192.0.2.3", 605) for _ in range(100))
    assert rows("192.0.2.3", 660) == 20


def test_the_rest_are_one_count_a_minute_and_none_is_lost_at_the_end():
    tally, reported = DenialSuppressor(100), []
    for now in range(600, 690):
        tally.count("", SUBJECT, Reason.UNAUTHENTICATED, f"h{now}.example.com", now)
        reported += tally.report(now)
    assert len(reported) == 1
    reported += tally.report()
    assert [json.loads(each)["details"]["count"] for each in reported] == [61, 29]
