"""The pending events, in order of time and then of scheduling.

Every student who thinks has one. In a single heap, each event would cost more the more students
there are. So events wait in a calendar queue of short buckets, and only the current bucket is a
heap. No event is ever removed: whoever keeps an event's id can tell that it is outdated.
"""

from math import floor

from cat_sim.serving.kernel.actions import DONE, MAX_ACTIONS, Next, event_id
from cat_sim.serving.kernel.compiling import kernel_helper, prefetch
from cat_sim.serving.kernel.state import (
    BUCKET_EVENTS,
    NONE,
    PREFETCHED_BUCKETS,
    KernelState,
    Table,
    allocate,
    deallocate,
)

_LAST_BUCKET = 4e18
_EVENTS_THAT_FIT_THE_CACHE = 4096


@kernel_helper
def schedule(s: KernelState, time: float, action: int, row: int, payload: int) -> int:
    """Schedule an action on a row, and return the event's id."""
    calendar, bucket = s.calendar, _bucket_of(s, time)
    s.clock.serial += 1
    new_id = event_id(s.clock.serial, action)
    if bucket <= calendar.bucket:
        _make_current(s, time, new_id, row, payload)
    elif bucket < calendar.bucket + calendar.buckets:
        place, ring = allocate(s, BUCKET_EVENTS, s.bucket_events), bucket & (calendar.buckets - 1)
        event = s.bucket_events[place]
        event.time, event.id, event.row, event.payload = time, new_id, row, payload
        event.next, s.buckets[ring] = s.buckets[ring], place
        calendar.in_buckets += 1
    else:
        _push(s.overflow, calendar.in_overflow, time, new_id, row, payload)
        calendar.in_overflow += 1
    return new_id


@kernel_helper
def schedule_first(s: KernelState, action: int) -> None:
    """Schedule an action for now, ahead of the other events of this instant."""
    _make_current(s, s.clock.now, event_id(s.clock.event // MAX_ACTIONS, action), 0, 0)


@kernel_helper
def next_event(s: KernelState, until: float) -> Next:
    """Move the clock to the next event, if there is one before `until`."""
    clock, calendar = s.clock, s.calendar
    while not calendar.in_heap and calendar.bucket < _bucket_of(s, until):
        _open_next_bucket(s, until)
    event = s.heap[0]
    if not calendar.in_heap or event.time >= until:
        return DONE
    clock.now, clock.event, clock.payload, row = event.time, event.id, event.payload, event.row
    calendar.in_heap -= 1
    _pop(s.heap, calendar.in_heap)
    return clock.event & (MAX_ACTIONS - 1), row


@kernel_helper
def _bucket_of(s: KernelState, time: float) -> int:
    return floor(min(max(time, 0.0) * s.calendar.buckets_a_second, _LAST_BUCKET))


@kernel_helper
def _make_current(s: KernelState, time: float, id: int, row: int, payload: int) -> None:
    _push(s.heap, s.calendar.in_heap, time, id, row, payload)
    s.calendar.in_heap += 1


@kernel_helper
def _open_next_bucket(s: KernelState, until: float) -> None:
    """Move the next bucket's events into the heap. An empty ring is skipped all at once."""
    calendar = s.calendar
    if calendar.in_buckets:
        calendar.bucket += 1
    elif calendar.in_overflow:
        calendar.bucket = _bucket_of(s, min(s.overflow[0].time, until))
    else:
        calendar.bucket = _bucket_of(s, until)
    ring = calendar.bucket & (calendar.buckets - 1)
    place, s.buckets[ring] = s.buckets[ring], NONE
    if calendar.in_buckets > _EVENTS_THAT_FIT_THE_CACHE:
        _prefetch_coming_buckets(s)
    while place != NONE:
        event = s.bucket_events[place]
        _make_current(s, event.time, event.id, event.row, event.payload)
        calendar.in_buckets -= 1
        following = event.next
        deallocate(s, BUCKET_EVENTS, s.bucket_events, place)
        place = following
    while calendar.in_overflow and _bucket_of(s, s.overflow[0].time) <= calendar.bucket:
        event = s.overflow[0]
        _make_current(s, event.time, event.id, event.row, event.payload)
        calendar.in_overflow -= 1
        _pop(s.overflow, calendar.in_overflow)


@kernel_helper
def _prefetch_coming_buckets(s: KernelState) -> None:
    """Load one more event of each coming bucket, since a large run would mostly wait for memory.

    Most events end a student's thinking, and carry the row of their script for this purpose.
    """
    bucket, prefetched = s.calendar.bucket, s.prefetched
    for ahead in range(1, PREFETCHED_BUCKETS):
        coming = (bucket + ahead) & (PREFETCHED_BUCKETS - 1)
        if prefetched[coming] != NONE:
            event = s.bucket_events[prefetched[coming]]
            prefetched[coming] = event.next
            prefetch(s.bucket_events, event.next)
            prefetch(s.visits, event.row)
            prefetch(s.script_rows, event.payload)
    first = s.buckets[(bucket + PREFETCHED_BUCKETS) & (s.calendar.buckets - 1)]
    prefetched[bucket & (PREFETCHED_BUCKETS - 1)] = first
    prefetch(s.bucket_events, first)


@kernel_helper
def _push(heap: Table, size: int, time: float, id: int, row: int, payload: int) -> None:
    """Add an event to a binary heap of `size` events."""
    place = size
    while place:
        parent = heap[(place - 1) >> 1]
        if parent.time < time or (parent.time == time and parent.id < id):
            break
        _copy(heap, (place - 1) >> 1, place)
        place = (place - 1) >> 1
    event = heap[place]
    event.time, event.id, event.row, event.payload = time, id, row, payload


@kernel_helper
def _pop(heap: Table, size: int) -> None:
    """Remove a heap's first event, which leaves `size` events."""
    place, child = 0, 1
    while child < size:
        if child + 1 < size:
            left, right = heap[child], heap[child + 1]
            # `|` and `&` make no branch, which the processor would mispredict half the time.
            child += (right.time < left.time) | ((right.time == left.time) & (right.id < left.id))
        _copy(heap, child, place)
        place, child = child, 2 * child + 1
    last = heap[size]
    _push(heap, place, last.time, last.id, last.row, last.payload)


@kernel_helper
def _copy(heap: Table, source: int, place: int) -> None:
    """Copy an event field by field, since Numba would copy a whole record byte by byte."""
    new, old = heap[place], heap[source]
    new.time, new.id, new.row, new.payload = old.time, old.id, old.row, old.payload
