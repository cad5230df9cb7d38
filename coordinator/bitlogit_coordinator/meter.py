"""The serialised bytes of a simulated run, by the code that serialises a real one."""

from collections.abc import Sequence

from bitlogit import randomness
from bitlogit.data.synthetic import site_name
from bitlogit.engine.job import Job
from bitlogit.engine.revision import revision
from bitlogit.experiments.rehearsal import Exchange
from bitlogit.experiments.traffic import Traffic
from bitlogit_coordinator.outbox import Outbox, Round
from bitlogit_coordinator.roster import IDENTITY_BYTES
from bitlogit_proto import exchange_pb2 as wire
from bitlogit_proto.messages import VERSION, encode_frame, encode_shard
from bitlogit_proto.state import encode_state


def wire_bytes(job: Job, exchanges: Sequence[Exchange]) -> Traffic:
    """For the first site."""
    hello = wire.Hello(
        version=VERSION, identity=bytes(IDENTITY_BYTES), randomness=bytes.fromhex(randomness.fingerprint())
    )
    scheme, shard = job.options.scheme, encode_shard(job.data.drawn_shards(job.seed)[0])
    welcome = wire.Welcome(
        name=site_name(0), shard=shard, scheme=scheme, revision=revision(scheme, files=False)
    )
    uplink, outbox = wire.Uplink(hello=hello).ByteSize(), Outbox()
    outbox.say(0, wire.Downlink(welcome=welcome))
    for number, (request, frames) in enumerate(exchanges, start=1):
        outbox.ask(Round(number, request, encode_state(request.state)), site=0, first_frame=0)
        uplink += sum(encode_frame(number, frame).ByteSize() for frame in frames if frame.site == 0)
    outbox.close()
    return Traffic(uplink, sum(len(message) for _, message in outbox.messages()))
