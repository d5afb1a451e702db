"""The pending events, in order of time and then of setting.

Every student who thinks has one. In a single heap each event would cost more the more students
there are, so events wait in a calendar of short slots, and only the present slot is a heap.
"""

from cat_sim.serving.kernel.compiling import kernel_part, prefetch
from cat_sim.serving.kernel.state import (
    ACTIONS,
    DONE,
    LISTED,
    NONE,
    SCOUTS,
    Next,
    State,
    Table,
    give_back,
    take,
)

_LAST_SLOT = 4e18
_FIT_THE_CACHE = 4096


@kernel_part
def schedule(s: State, time: float, action: int, row: int, number: int) -> int:
    """Set an event, and return its order. Whoever keeps that can tell an outdated event by it."""
    clock = s.clock
    clock.serial += 1
    order, slot = clock.serial * ACTIONS + action, _slot_of(s, time)
    if slot <= clock.slot:
        _push(s.near, clock.near, time, order, row, number)
        clock.near += 1
    elif slot < clock.slot + len(s.calendar):
        place, page = take(s, LISTED, s.listed), slot & (len(s.calendar) - 1)
        event = s.listed[place]
        event.time, event.order, event.row, event.number = time, order, row, number
        event.next = s.calendar[page]
        s.calendar[page] = place
        clock.listed += 1
    else:
        _push(s.distant, clock.distant, time, order, row, number)
        clock.distant += 1
    return order


@kernel_part
def continue_with(s: State, action: int) -> None:
    """Take an action in the place of the event at hand, once all that follows from it is done."""
    clock = s.clock
    _push(s.near, clock.near, clock.now, clock.order // ACTIONS * ACTIONS + action, 0, 0)
    clock.near += 1


@kernel_part
def next_event(s: State, until: float) -> Next:
    """Move the clock to the next event, if there is one before `until`."""
    clock = s.clock
    if not clock.near:
        _turn_pages(s, _slot_of(s, until))
    event = s.near[0]
    if not clock.near or event.time >= until:
        return DONE
    clock.now, clock.order, clock.number = event.time, event.order, event.number
    row = int(event.row)
    clock.near -= 1
    _pop(s.near, clock.near)
    return clock.order & (ACTIONS - 1), row


@kernel_part
def _slot_of(s: State, time: float) -> int:
    return int(min(max(time, 0.0) * s.rules.slots_a_second, _LAST_SLOT))


@kernel_part
def _turn_pages(s: State, last: int) -> None:
    """Go on to the next slot that has events, but not beyond `last`."""
    clock = s.clock
    while not clock.near and clock.slot < last:
        if clock.listed:
            clock.slot += 1
        else:
            clock.slot = min(_slot_of(s, s.distant[0].time), last) if clock.distant else last
        page = clock.slot & (len(s.calendar) - 1)
        place = int(s.calendar[page])
        s.calendar[page] = NONE
        if clock.listed > _FIT_THE_CACHE:
            _look_ahead(s)
        while place != NONE:
            event = s.listed[place]
            _push(s.near, clock.near, event.time, event.order, event.row, event.number)
            clock.near += 1
            clock.listed -= 1
            following = event.next
            give_back(s, LISTED, s.listed, place)
            place = following
        while clock.distant and _slot_of(s, s.distant[0].time) <= clock.slot:
            event = s.distant[0]
            _push(s.near, clock.near, event.time, event.order, event.row, event.number)
            clock.near += 1
            clock.distant -= 1
            _pop(s.distant, clock.distant)


@kernel_part
def _look_ahead(s: State) -> None:
    """Fetch what the coming slots need, since a large run would mostly wait for memory.

    Each slot's scout goes one event further at each turn. The end of some thinking carries the
    row of its script as its number, for this alone.
    """
    slot, scouts = s.clock.slot, s.scouts
    for ahead in range(1, SCOUTS):
        scout = (slot + ahead) & (SCOUTS - 1)
        if scouts[scout] != NONE:
            event = s.listed[scouts[scout]]
            scouts[scout] = event.next
            prefetch(s.listed, event.next)
            prefetch(s.visits, event.row)
            prefetch(s.steps, event.number)
    scouts[slot & (SCOUTS - 1)] = s.calendar[(slot + SCOUTS) & (len(s.calendar) - 1)]
    prefetch(s.listed, scouts[slot & (SCOUTS - 1)])


@kernel_part
def _copy(heap: Table, source: int, place: int) -> None:
    """Numba would copy a whole record byte by byte."""
    event, other = heap[place], heap[source]
    event.time, event.order, event.row, event.number = (
        other.time,
        other.order,
        other.row,
        other.number,
    )


@kernel_part
def _push(heap: Table, size: int, time: float, order: int, row: int, number: int) -> None:
    place = size
    while place:
        parent = heap[(place - 1) >> 1]
        if parent.time < time or (parent.time == time and parent.order < order):
            break
        _copy(heap, (place - 1) >> 1, place)
        place = (place - 1) >> 1
    event = heap[place]
    event.time, event.order, event.row, event.number = time, order, row, number


@kernel_part
def _pop(heap: Table, size: int) -> None:
    """Remove the first event, which leaves `size`."""
    place, child = 0, 1
    while child < size:
        if child + 1 < size:
            one, other = heap[child], heap[child + 1]
            child += (other.time < one.time) | (
                (other.time == one.time) & (other.order < one.order)
            )
        _copy(heap, child, place)
        place, child = child, 2 * child + 1
    last = heap[size]
    _push(heap, place, last.time, last.order, last.row, last.number)
