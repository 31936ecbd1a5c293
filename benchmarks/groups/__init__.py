"""One module per table of the report, each with a `GROUP`. To add one, name it in `NAMES`.

Actors import these modules for their steps, and an actor's memory is measured. So they import
contenders, and all else that is heavy, only for type checking or inside a function.
"""

NAMES = (
    "mixed",
    "drain",
    "shipped",
    "shapes",
    "flow_control",
    "enqueue",
    "snapshot",
    "growth",
    "wakeup",
    "priority",
    "million",
    "waits",
    "waiting",
    "migration",
    "operating",
    "producers",
    "scaling",
    "idle",
    "stored_schedules",
    "imports",
    "web",
)
