"""The error for a value that cannot be stored. Each container adds to its path."""


class Refusal(Exception):
    """Its text continues a sentence whose subject is the value."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self._trail: list[tuple[object, str]] = []

    def inside(self, holder: object, step: str) -> None:
        self._trail.append((holder, step))

    def sentence(self, root: str) -> str:
        return f"{root}{_path(self._trail[::-1])} {self}"


class TooLarge(Refusal):
    def __init__(self, max_bytes: float) -> None:
        super().__init__(
            f"takes the payload over its limit of {max_bytes:,} bytes. "
            "Keep the data elsewhere and send its key, or raise App(max_payload=)."
        )

    def sentence(self, root: str) -> str:
        return f"{root} {self}"


class TooDeep(Refusal):
    LIMIT = 100

    def __init__(self) -> None:
        super().__init__(f"is nested too deeply (the limit is {self.LIMIT} levels). Flatten it.")

    def sentence(self, root: str) -> str:
        trail, seen = self._trail[::-1], set()
        for index, (holder, _) in enumerate(trail):
            if id(holder) in seen:
                return f"{root}{_path(trail[:index])} is a circular reference. Break the cycle."
            seen.add(id(holder))
        return f"{root} {self}"


def _path(trail: list[tuple[object, str]]) -> str:
    return "".join(step for _, step in trail[:12]) + ("…" if len(trail) > 12 else "")


def subscript(key: object) -> str:
    try:
        return f"[{key!r:.40}]"
    except ValueError:  # Python will not print an int of over 4,300 digits.
        return "[…]"


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split()):.300}"
