import os
from contextlib import closing, suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bitlogit.errors import BitlogitError, InputError
from bitlogit.journal.log import MARK, Damaged, InUse, RecordFile
from bitlogit_coordinator.journal import FORMAT, Journal
from bitlogit_coordinator.replay import Replay
from bitlogit_coordinator.settings import Settings
from bitlogit_proto import exchange_pb2 as wire
from bitlogit_proto import journal_pb2 as stored
from network.support import experiment

BODIES = [b"first", b"", b"third" * 9]
seeded = settings(derandomize=True, deadline=None, database=None)


def write(path, bodies):
    path.unlink(missing_ok=True)
    with closing(RecordFile(path, writable=True)) as file:
        return [file.append(body) for body in bodies]


def read(path):
    with closing(RecordFile(path, writable=False)) as file:
        return [body for _, body in file.scan()], file.torn


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("records") / "journal"


def test_a_file_cut_anywhere_keeps_its_whole_records_and_can_go_on(path):
    ends = [*write(path, BODIES)[1:], path.stat().st_size]
    for size in range(ends[-1]):
        write(path, BODIES)
        os.truncate(path, size)
        with closing(RecordFile(path, writable=True)) as file:
            kept = [body for _, body in file.scan()]
            file.append(b"next")
        assert kept == BODIES[: sum(end <= size for end in ends)]
        assert read(path) == ([*kept, b"next"], False)


def test_a_changed_byte_is_damage_unless_it_could_be_a_torn_end(path):
    last = write(path, BODIES)[-1]
    content = path.read_bytes()
    for place in range(len(content)):
        path.write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
        if place >= last:
            assert read(path) == (BODIES[:-1], True)
        else:
            with pytest.raises(Damaged):
                read(path)


def test_records_cant_change_places(path):
    _, second, third, fourth = write(path, [*BODIES, b"last"])
    content = path.read_bytes()
    path.write_bytes(content[:second] + content[third:fourth] + content[second:third] + content[fourth:])
    with pytest.raises(Damaged):
        read(path)


def test_someone_elses_file_is_not_taken_for_a_torn_one(path):
    path.write_text("Dear diary")
    with pytest.raises(Damaged):
        read(path)


def test_a_file_has_one_writer(path):
    with closing(RecordFile(path, writable=True)), pytest.raises(InUse):
        RecordFile(path, writable=True)


@seeded
@given(st.lists(st.binary(max_size=40) | st.just(MARK)))
def test_any_tail_leaves_the_records_or_is_damage(path, tail):
    write(path, BODIES)
    path.write_bytes(path.read_bytes() + b"".join(tail))
    with suppress(Damaged):
        assert read(path)[0] == BODIES


small = st.integers(0, 3)
terms = st.builds(
    wire.Terms, kind=st.sampled_from(["strict", "survey", "?"]), bits=small, rows_per_message=small
)
records = st.one_of(
    st.builds(
        stored.Record, begin=st.builds(stored.Begin, settings=st.sampled_from(["", "[]", '{"job": 1}']))
    ),
    st.builds(stored.Record, join=st.builds(stored.Join, member=small, identity=st.binary(max_size=1))),
    st.builds(stored.Record, start=st.builds(stored.Start, members=st.lists(small, max_size=3))),
    st.builds(stored.Record, round=st.builds(stored.Round, terms=terms, state=st.binary(max_size=9))),
    st.builds(stored.Record, frame=st.builds(stored.Frame, round=small, site=small, payload=st.binary())),
    st.builds(stored.Record, traffic=st.builds(stored.Traffic, member=small)),
    st.builds(stored.Record, lost=small),
)


def beginning(version=FORMAT):
    begin = stored.Begin(format=version, run="r", settings=Settings(experiment(), 1).to_json())
    events = ({"begin": begin}, {"join": stored.Join(identity=b"i")}, {"start": stored.Start(members=[0])})
    return [stored.Record(**event).SerializeToString() for event in events]


@seeded
@given(small, st.lists(records.map(stored.Record.SerializeToString) | st.binary(max_size=20), max_size=6))
def test_nonsense_with_a_sound_chain_raises_only_our_error(path, sound, bodies):
    write(path, [*beginning()[: sound + 1], *bodies])
    with pytest.raises(BitlogitError), Journal(path.parent, writable=False) as journal:
        Replay(journal).recount()
        Replay(journal).run()


def test_a_later_format_is_named(path):
    write(path, beginning(FORMAT + 1))
    with pytest.raises(InputError, match="later release"):
        Journal(path.parent, writable=False)
