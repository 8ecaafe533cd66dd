"""A small timetable, from its statement to the printed plan. Each lesson has a period and a room, both categories."""

from itertools import combinations

import hardplus

PERIODS, ROOMS = ["9:00", "10:00", "11:00", "12:00"], ["hall", "lab"]
# Each lesson's teacher and class.
LESSONS = {
    "algebra": ("Ada", "A"),
    "geometry": ("Ada", "B"),
    "physics": ("Ben", "A"),
    "chemistry": ("Ben", "B"),
    "history": ("Cleo", "A"),
    "music": ("Cleo", "B"),
}

variables = dict.fromkeys(LESSONS, PERIODS) | {f"{lesson}_room": ROOMS for lesson in LESSONS}
rules = ["physics_room == 'lab'", "chemistry_room == 'lab'", "music_room == 'hall'"]
# Cleo arrives at ten.
rules += ["history != '9:00'", "music != '9:00'"]
for first, second in combinations(LESSONS, 2):
    # Lessons at the same time need different teachers, classes and rooms.
    is_shared = bool(set(LESSONS[first]) & set(LESSONS[second]))
    rules.append(f"{first} != {second}" if is_shared else f"{first} != {second} or {first}_room != {second}_room")
# Each wish that is met earns its points, and each lesson at noon costs one.
wishes = ["3 * (algebra == '9:00')", "2 * (geometry == '9:00')", "2 * (chemistry == '11:00')", "1 * (music == '10:00')"]
wishes += [f"-1 * ({lesson} == '12:00')" for lesson in LESSONS]

target = hardplus.Target.from_expression("; ".join(rules + wishes), variables=variables)
compiled = hardplus.compile(target, method="construct")
print(f"The model has {compiled.visible} visible and {compiled.hidden} hidden units, and is {compiled.verdict}.")

plan = hardplus.solve(compiled.model)
print(f"This plan earns {plan.objective} points{', and none earns more' * plan.optimal}.\n")
cells = {(plan.values[lesson], plan.values[f"{lesson}_room"]): lesson for lesson in LESSONS}
print(f"{'':7}" + "".join(f"{room:22}" for room in ROOMS))
for period in PERIODS:
    lessons = [cells.get((period, room)) for room in ROOMS]
    texts = ["{} ({}, {})".format(lesson, *LESSONS[lesson]) if lesson else "-" for lesson in lessons]
    print(f"{period:>5}  " + "".join(f"{text:22}" for text in texts))

try:
    hardplus.solve(compiled.model, given={"physics": "9:00", "chemistry": "9:00"})
except hardplus.InputError as error:
    print(f"\nCan both sciences be at nine? {error}")
