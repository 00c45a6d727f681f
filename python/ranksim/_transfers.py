"""Sends and receives outside a batch, which NCCL and Gloo pair in different ways."""

import collections
from datetime import timedelta

import torch.distributed as dist
from torch import Tensor

from ranksim import _errors, _link
from ranksim._rules import GLOO, Layout
from ranksim._tensors import Loan
from ranksim._work import Call, Flight, Lane, Place, Work, open_lane


class Pairs:
    """The lanes between this rank and each other member of a group. A peer is a group rank."""

    def __init__(self, members: list[int], group_name: str) -> None:
        self.members = members
        self.group_name = group_name
        self.rank = members.index(_link.current().rank)
        self.lanes: dict[tuple[int, str], Lane] = {}

    def lane_for(self, peer: int, topic: str, label: str) -> Lane:
        if (peer, topic) not in self.lanes:
            pair = sorted([self.members[self.rank], self.members[peer]])
            self.lanes[peer, topic] = open_lane(pair, f"{topic} in {self.group_name}", label)
        return self.lanes[peer, topic]

    def issue(self, call: Call, lane: Lane, timeout: timedelta, place: Place) -> Flight:
        call.arguments["peer"] = int(self.members[call.arguments["peer"]] > self.members[self.rank])
        return lane.issue([call], _link.nanoseconds(timeout), False, place)

    def issue_as_nccl(self, call: Call, timeout: timedelta, place: Place) -> Flight:
        """Each pair of ranks has one communicator, on which its transfers run in order."""
        peer = call.arguments["peer"]
        low, high = sorted([self.members[self.rank], self.members[peer]])
        return self.issue(call, self.lane_for(peer, "pair", f"pair {low}:{high}"), timeout, place)


class FinishedWork(Work):
    def wait(self, timeout: timedelta | None = None) -> bool:
        return True

    def is_completed(self) -> bool:
        return True

    def exception(self) -> Exception | None:
        return None


class _AnySourceWork(Work):
    """It has no flight until a send has come for it."""

    def __init__(self, mail: "Mail", tensor: Tensor, tag: int, timeout: timedelta) -> None:
        super().__init__([tensor])
        self.loan = Loan(tensor, "recv", GLOO, Layout.ROW_MAJOR, is_output=True)
        self.tag, self.limit = tag, timeout
        self.ticket = 0
        self._mail = mail

    def wait(self, timeout: timedelta | None = None) -> bool:
        self._mail.await_source(self, timeout or self.limit)
        return super().wait(timeout)

    def is_completed(self) -> bool:
        self._mail.await_source(self, None)
        return self.flight is not None and super().is_completed()

    def exception(self) -> Exception | None:
        return super().exception() if self.flight else None


class Mail:
    """Gloo's way: each direction and tag is a queue of its own, and a receive may name no source.

    The emulator's receives name theirs, so a board that all ranks share finds each a send. A rank
    makes no call while it waits in another, so a send that meets such a receive is buffered.
    """

    def __init__(self, pairs: Pairs) -> None:
        self._pairs = pairs
        self._unmatched = collections.defaultdict[int, collections.deque[_AnySourceWork]](
            collections.deque
        )

    def _post(self, what: str, receiver: int, tag: int, sender: int | None) -> _link.Reply:
        channel = f"{self._pairs.group_name} {receiver} {tag}"
        return _link.current().ask(f"post_{what}", channel=channel, sender=sender, is_idle=True)

    def _lane_for(self, kind: str, peer: int, topic: str) -> Lane:
        ends = [self._pairs.members[self._pairs.rank], self._pairs.members[peer]]
        sender, receiver = ends if kind == "send" else ends[::-1]
        name = f"{topic} from {sender} to {receiver}"
        lane = self._pairs.lane_for(peer, name, name)
        lane.is_gloo = True
        return lane

    def _issue(self, kind: str, loan: Loan, peer: int, topic: str, timeout: timedelta) -> Flight:
        call = Call(kind, [loan] * (kind == "send"), [loan] * (kind == "recv"), {"peer": peer})
        return self._pairs.issue(call, self._lane_for(kind, peer, topic), timeout, Place())

    def _start(self, kind: str, tensor: Tensor, peer: int, topic: str, timeout: timedelta) -> Work:
        loan = Loan(tensor, kind, GLOO, Layout.ROW_MAJOR, is_output=kind == "recv")
        work = Work([tensor])
        work.source = peer
        work.flight = self._issue(kind, loan, peer, topic, timeout)
        work.flight.hand_to(work)
        return work

    def check(self, kind: str, tensor: Tensor, peer: int | None, tag: int) -> None:
        refuse = _link.current().refuse
        if tag < 0:
            refuse(f"{kind}: expected a tag of 0 or more, got {tag}")
        if peer == self._pairs.rank or not 0 <= (peer or 0) < len(self._pairs.members):
            refuse(f"{kind}: expected another rank of the group as the peer, got {peer}")
        if tensor.is_cuda:
            refuse(f"{kind}: Gloo cannot send or receive a CUDA tensor; move it to the CPU first")
        # For its errors, which must come before the board hears of it.
        Loan(tensor, kind, GLOO, Layout.ROW_MAJOR, is_output=False)

    def send(self, tensor: Tensor, peer: int, tag: int, timeout: timedelta) -> Work:
        if not self._post("send", peer, tag, self._pairs.rank).fields["is_awaited"]:
            return self._start("send", tensor, peer, f"tag {tag}", timeout)
        copy = Loan(tensor.clone(), "send", GLOO, Layout.ROW_MAJOR, is_output=False)
        lane = self._issue("send", copy, peer, f"any of tag {tag}", timeout).lane
        while lane.flights and lane.flights[0].is_done():
            lane.flights[0].finish()
        return FinishedWork([tensor])

    def receive(self, tensor: Tensor, peer: int, tag: int, timeout: timedelta) -> Work:
        self._post("recv", self._pairs.rank, tag, peer)
        return self._start("recv", tensor, peer, f"tag {tag}", timeout)

    def receive_from_any(self, tensor: Tensor, tag: int, timeout: timedelta) -> Work:
        fields = self._post("recv", self._pairs.rank, tag, None).fields
        if fields["sender"] is not None:
            return self._start("recv", tensor, fields["sender"], f"tag {tag}", timeout)
        work = _AnySourceWork(self, tensor, tag, timeout)
        work.ticket = fields["ticket"]
        self._unmatched[tag].append(work)
        return work

    def await_source(self, work: _AnySourceWork, timeout: timedelta | None) -> None:
        """Without a timeout it only looks. Sends go to a tag's receives in the order posted."""
        while work.flight is None:
            first = self._unmatched[work.tag][0]
            limit = None if timeout is None else _link.nanoseconds(timeout)
            reply = _link.current().ask(
                "await_send", ticket=first.ticket, timeout=limit, is_idle=timeout is None
            )
            if reply.fields["sender"] is None:
                return
            self._unmatched[work.tag].popleft()
            first.source = reply.fields["sender"]
            topic = f"any of tag {work.tag}"
            first.flight = self._issue("recv", first.loan, first.source, topic, first.limit)
            first.flight.hand_to(first)

    def monitored_barrier(
        self, token: Tensor, timeout: timedelta, group_timeout: timedelta, names_all: bool
    ) -> None:
        """Rank 0 hears from all, and then answers all. Only it has the short timeout."""
        rank, others = self._pairs.rank, range(1, len(self._pairs.members))
        topic = "monitored_barrier"
        if rank != 0:
            try:
                for kind in ("send", "recv"):
                    self._start(kind, token, 0, topic, group_timeout).wait()
            except dist.DistError as error:
                text = (
                    f"Rank {rank} successfully reached monitoredBarrier, but received errors while "
                    "waiting for send/recv from rank 0, whose error names the rank at fault"
                )
                raise _errors.reworded(error, text) from None
            return

        milliseconds = timeout // timedelta(milliseconds=1)
        if others and milliseconds <= 0:
            raise RuntimeError(f"Rank 0 timed out in monitoredBarrier after {milliseconds} ms")
        works = [self._start("recv", token.clone(), peer, topic, timeout) for peer in others]
        errors = {work.source: found for work in works if (found := _error_of(work))}
        if not errors:
            for work in [self._start("send", token, peer, topic, timeout) for peer in others]:
                work.wait()
            return
        for peer in others:
            if peer not in errors:
                self._lane_for("send", peer, topic).abort()
        who = f"Ranks {', '.join(map(str, errors))}" if names_all else f"Rank {min(errors)}"
        text = f"[Rank 0]: {who} failed to pass monitoredBarrier in {milliseconds} ms"
        raise _errors.reworded(errors[min(errors)], text)


def _error_of(work: Work) -> Exception | None:
    try:
        work.wait()
    except dist.DistError:
        return work.exception()
    return None
