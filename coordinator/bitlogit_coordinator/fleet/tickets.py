"""Tickets. Each is a number and its signature, so the coordinator keeps nothing for one until it is used.

A number holds the attempt at the run, the round whose plan came with it, and a count within those two. So
no number is issued twice, even by a coordinator that was killed and has forgotten how many it gave out.
"""

import hashlib
import hmac
from collections import defaultdict

from bitlogit_proto.device_wire import NUMBER_BYTES, TICKET_BYTES, ticket_number

COUNT_BITS, ROUND_BITS = 32, 16


def first_number(attempt: int, round_number: int) -> int:
    return (attempt << ROUND_BITS | round_number) << COUNT_BITS


def round_of(number: int) -> int:
    return number >> COUNT_BITS & (1 << ROUND_BITS) - 1


class Signer:
    def __init__(self, key: bytes) -> None:
        self._keyed = hashlib.blake2b(key=key, digest_size=TICKET_BYTES - NUMBER_BYTES)

    def issue(self, number: int) -> bytes:
        head, signature = number.to_bytes(NUMBER_BYTES, "little"), self._keyed.copy()
        signature.update(head)
        return head + signature.digest()

    def is_genuine(self, ticket: bytes) -> bool:
        return hmac.compare_digest(ticket, self.issue(ticket_number(ticket)))


class UsedTickets:
    """A set of numbers, at one bit for each that was issued."""

    def __init__(self) -> None:
        self._bitmaps: defaultdict[int, bytearray] = defaultdict(bytearray)
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def __contains__(self, number: int) -> bool:
        bitmap, byte, mask = self._locate(number)
        return byte < len(bitmap) and bool(bitmap[byte] & mask)

    def add(self, number: int) -> bool:
        """False if it was there already."""
        bitmap, byte, mask = self._locate(number)
        if byte >= len(bitmap):
            bitmap += bytes(byte + 1 - len(bitmap))
        if bitmap[byte] & mask:
            return False
        bitmap[byte] |= mask
        self._size += 1
        return True

    def _locate(self, number: int) -> tuple[bytearray, int, int]:
        series, count = divmod(number, 2**COUNT_BITS)
        return self._bitmaps[series], count >> 3, 1 << (count & 7)
