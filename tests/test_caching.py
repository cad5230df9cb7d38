from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from bitlogit.caching import cached_property


def test_two_instances_work_out_their_values_at_once_and_only_once():
    meeting = Barrier(2, timeout=5)

    class Site:
        @cached_property
        def turn(self):
            return meeting.wait()

    sites = [Site(), Site()]
    with ThreadPoolExecutor(2) as pool:
        turns = list(pool.map(lambda site: site.turn, sites))
    assert sorted(turns) == [0, 1]
    assert [site.turn for site in sites] == turns
