"""The bytes that all connections hold together."""

import random
from time import monotonic
from unittest.mock import Mock

import pytest

from dqgate.config.settings import Limits
from dqgate.proxy.budget import BufferBudget
from dqgate.proxy.downstream import REQUEST_OVERHEAD, Downstream

LIMIT = 1_000_000


class Connection:
    held = 0

    def __init__(self, budget, unfinished=0):
        self.unfinished, self.woken, self.refusal = unfinished, 0, None
        budget.holders.add(self)
        budget.add(0, unfinished)

    def update_reading(self):
        self.woken += 1

    def refuse(self, error):
        self.refusal = error.limit


def test_past_a_third_a_connection_waits_until_requests_have_drained():
    budget = BufferBudget(3 * LIMIT)
    busy = Connection(budget)
    budget.add(LIMIT)
    assert budget.allows(busy, 100_000)
    budget.add(2)
    assert not budget.allows(busy, 100_000)
    budget.add(-1)
    assert busy.woken == 0
    budget.add(-1)
    assert (busy.woken, busy.refusal) == (1, None)


def test_many_frames_at_once_are_all_read_in_turn_and_take_little_more_than_a_third():
    limit, chunk, frame = 256 * LIMIT, 250_000, 3 * LIMIT
    budget = BufferBudget(limit)
    unread = [Connection(budget) for _ in range(100)]
    reading, most = list(unread), 0
    for each in unread:
        each.update_reading = lambda each=each: each in reading or reading.append(each)
    while reading:
        each = reading.pop(0)
        if not budget.allows(each, each.unfinished):
            continue
        each.unfinished += chunk
        budget.add(0, chunk)
        most = max(most, sum(other.unfinished for other in unread))
        if each.unfinished < frame:
            each.update_reading()
            continue
        unread.remove(each)
        each.unfinished, each.update_reading = 0, lambda: None
        reading[:] = [other for other in reading if other is not each]
        budget.add(frame, -frame)
        budget.add(-frame)
    assert unread == []
    assert limit // 3 < most <= limit // 3 + frame


def test_a_connection_that_holds_little_reads_on():
    budget = BufferBudget(LIMIT)
    budget.add(2 * LIMIT)
    assert budget.allows(Connection(budget), 1000)


def test_when_unfinished_frames_fill_it_only_the_largest_is_refused():
    budget = BufferBudget(LIMIT)
    connections = [Connection(budget, size) for size in (300_000, 500_000, 300_000)]
    assert [each.refusal for each in connections] == [None, "totalBufferBytes", None]


def test_a_connection_that_left_is_not_woken():
    budget = BufferBudget(LIMIT)
    left = Connection(budget)
    budget.add(2 * LIMIT)
    assert not budget.allows(left, LIMIT)
    budget.remove(left)
    budget.add(-2 * LIMIT)
    assert left.woken == 0


def test_large_frames_are_read_one_at_a_time_once_they_take_a_fifth():
    budget = BufferBudget(256 * LIMIT)
    ahead, behind, small = (Connection(budget, size * LIMIT) for size in (30, 20, 1))

    def reading():
        return [budget.allows(h, h.held + h.unfinished) for h in (ahead, behind, small)]

    assert reading() == [True, True, True]
    ahead.unfinished += 40 * LIMIT
    budget.add(0, 40 * LIMIT)
    assert reading() == [True, False, True]
    ahead.unfinished, ahead.held = 0, 70 * LIMIT
    budget.add(70 * LIMIT, -70 * LIMIT)
    assert reading() == [True, False, True]
    woken, ahead.held = behind.woken, 50 * LIMIT
    budget.add(-20 * LIMIT)
    assert (reading(), behind.woken) == ([True, True, True], woken + 1)


def test_a_later_large_frame_does_not_overtake_one_that_waits():
    budget = BufferBudget(256 * LIMIT)
    budget.add(70 * LIMIT)
    first, later = (Connection(budget, size * LIMIT) for size in (5, 6))
    assert [budget.allows(each, each.unfinished) for each in (first, later)] == [False, False]
    budget.add(-20 * LIMIT)
    assert [budget.allows(each, each.unfinished) for each in (later, first)] == [False, True]


@pytest.mark.parametrize(
    ("held", "unfinished"), [(0, 70), (70, 0)], ids=["a slow upload", "a stalled broker"]
)
def test_a_stalled_connection_keeps_the_others_waiting_only_briefly(held, unfinished):
    budget = BufferBudget(256 * LIMIT)
    stalled = Connection(budget, unfinished * LIMIT)
    stalled.held = held * LIMIT
    budget.add(stalled.held)
    assert budget.allows(stalled, 70 * LIMIT)
    other = Connection(budget, 5 * LIMIT)
    assert not budget.allows(other, other.unfinished)
    for now in 100, 101:
        budget.pass_over_stalled(now)
    assert other.woken == 0
    budget.pass_over_stalled(110)
    assert other.woken == 1
    assert budget.allows(other, other.unfinished)
    assert budget.allows(stalled, 70 * LIMIT)

    # The others still take turns among themselves.
    third = Connection(budget, 60 * LIMIT)
    assert not budget.allows(third, third.unfinished)


def test_a_socket_that_waits_behind_a_stalled_upload_is_read_again():
    budget = BufferBudget(32 * LIMIT)

    def upload(sent):
        transport = Mock(**{"get_extra_info.return_value": None, "is_closing.return_value": False})
        downstream = Downstream(Limits(), budget, Mock())
        downstream.connection_made(transport)
        downstream.data_received((12 * LIMIT).to_bytes(4) + bytes(sent))
        return downstream, transport

    upload(9 * LIMIT)
    waiting, transport = upload(5 * LIMIT)
    transport.pause_reading.assert_called_once()
    waiting.check_frame_time(monotonic())
    transport.resume_reading.assert_not_called()
    waiting.check_frame_time(monotonic() + 11)
    transport.resume_reading.assert_called_once()


class Socket:
    """A producer that sends its frames as fast as it is read, to a broker that answers late."""

    def __init__(self, budget, limits, sizes):
        self.unanswered, self.is_reading, self.answered = [], True, 0
        self.unsent = memoryview(b"".join(size.to_bytes(4) + bytes(size) for size in sizes))
        self.downstream = Downstream(limits, budget, lambda _: self)
        self.downstream.connection_made(self)

    def requests_received(self, frames, _):
        self.unanswered += map(len, frames)

    def pause_reading(self):
        self.is_reading = False

    def resume_reading(self):
        self.is_reading = True

    def get_extra_info(self, _):
        return None

    def is_closing(self):
        return False

    def send(self):
        chunk, self.unsent = self.unsent[:256_000], self.unsent[256_000:]
        self.downstream.data_received(bytes(chunk))

    def answer(self):
        self.answered += 1
        self.downstream.release(self.unanswered.pop(0) + REQUEST_OVERHEAD)


@pytest.mark.parametrize("seed", range(8))
def test_every_request_is_read_in_the_end_with_no_timer(seed):
    rng, limits, budget = random.Random(seed), Limits(), BufferBudget(32 << 20)
    choices = [100, 70_000, 300_000, LIMIT, LIMIT, *[5 * LIMIT] * (seed % 2)]
    sockets = [Socket(budget, limits, rng.choices(choices, k=2)) for _ in range(50)]
    elsewhere = 32 << 20 if seed % 4 < 2 else 0
    budget.add(elsewhere)
    while True:
        sends = [each.send for each in sockets if each.is_reading and each.unsent]
        answers = [each.answer for each in sockets if each.unanswered]
        if steps := sends + answers * (not sends or rng.random() < 0.1):
            rng.choice(steps)()
        elif elsewhere:
            budget.add(-elsewhere)
            elsewhere = 0
        else:
            break
    assert [each.answered for each in sockets] == [2] * 50
