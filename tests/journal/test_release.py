from importlib.metadata import version

from bitlogit.journal.release import RELEASE


def test_journals_record_the_release_that_is_installed():
    assert version("bitlogit") == RELEASE
