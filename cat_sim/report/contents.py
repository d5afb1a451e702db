"""Which sections each kind of study has, in the order of the page."""

from cat_sim.report import cold_start, diagnosis, measured, new_items, platform
from cat_sim.report.section import Section

SECTIONS: dict[str, tuple[type[Section], ...]] = {
    "cold_start": cold_start.SECTIONS,
    "diagnosis": diagnosis.SECTIONS,
    "new_items": new_items.SECTIONS,
    "platform": platform.SECTIONS,
    "comparison": measured.SECTIONS,
}
